"""Trying prompts out on training images. Nothing is stored, and no test image is looked at."""

import numpy as np
import polars as pl

from workbench.analysis.ensembles import EnsembleScorer
from workbench.arrays import Floats
from workbench.features.encoders import Encoder
from workbench.heads.matrix import class_vectors
from workbench.pipelines.fitting import prompts as prompt_jobs
from workbench.sampling import validation
from workbench.store import Store, vectors
from workbench.store.prompts import Prompts


class Trials:
    """The training sample's vectors, and those of every text tried so far."""

    def __init__(self, store: Store, dataset: str, encoder: Encoder) -> None:
        prompt_jobs.require_text(encoder)
        self.store, self.encoder = store, encoder.text_part
        with store.read() as reader:
            self.images = prompt_jobs.training_sample(reader, dataset)
            [self.vectors] = vectors.load(reader, dataset, self.encoder.name, self.images)
        self._texts: dict[str, Floats] = {}

    def score(self, prompts: Prompts) -> pl.DataFrame:
        """The `support` and the `recall` of each `class` in the sample, under the ensemble of all the templates."""
        texts = [prompts.texts(template) for template in prompts.templates]
        self._learn([text for row in texts for text in row])
        ensemble = class_vectors(np.array([[self._texts[text] for text in row] for row in texts]))
        labels = validation.positions(self.images["label"], list(prompts.classes))
        scorer = EnsembleScorer(ensemble.vectors[None], self.vectors, labels)
        [correct] = scorer.correct(np.ones((1, 1), bool))
        counts = pl.DataFrame({"class": prompts.classes, "support": scorer.support, "correct": correct})
        return counts.filter(pl.col("support") > 0).with_columns(recall=pl.col("correct") / pl.col("support"))

    def _learn(self, wanted: list[str]) -> None:
        """Texts come from the record if they are there, so the text tower loads only for new ones."""
        if lacking := sorted(set(wanted) - self._texts.keys()):
            stored = self.store.sql(
                "SELECT text, vector FROM prompt_embeddings WHERE encoder = ? AND text IN (SELECT unnest(?))",
                [self.encoder.name, lacking],
            )
            self._texts |= zip(stored["text"], vectors.matrix(stored["vector"]), strict=True)
        if lacking := sorted(set(wanted) - self._texts.keys()):
            from workbench.features import texts

            self._texts |= zip(lacking, texts.embed(self.encoder, lacking), strict=True)
