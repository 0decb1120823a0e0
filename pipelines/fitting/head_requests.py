"""What a user asks of a head: the options, their checks, and the run that they identify."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from workbench import defaults, digests, hints, limits
from workbench.errors import WorkbenchError, unknown
from workbench.features.encoders import Encoder
from workbench.heads.matrix import CLIP_SCALE, require_valid_c
from workbench.pipelines.embedding import choice
from workbench.pipelines.embedding.embed import Views, views_of
from workbench.pipelines.fitting import prompts as prompt_jobs
from workbench.sampling import remedies, thinning
from workbench.store import Reader, Store, datasets, runs, slices
from workbench.store.datasets import Dataset
from workbench.store.prompts import Prompts

# Each head's algorithm has a version. Raise it when results change, so that old runs aren't taken for new ones.
VERSIONS = {"zeroshot": 1, "linear": 1, "prompt": 1, "gda": 2, "best": 1}
HEADS = tuple(VERSIONS)
MIRRORS = ("none", "train", "test", "both")
STARTS = ("text", "random")


@dataclass(frozen=True)
class HeadRequest:
    dataset: str
    head: str
    encoder: Encoder
    prompts: Prompts | None = None  # None means the default templates, where the head reads text
    mirror: str = "none"
    imbalance: str = thinning.NONE
    remedy: str = remedies.DEFAULT
    seed: int = 0
    c: float | None = None  # of `linear`. None chooses it on validation
    start: str = "text"  # of `prompt`
    mistake: str | None = None  # the label of a deliberate one, which stands for all else in the default name
    logit_scale: float = CLIP_SCALE  # the encoder's, which `settled` looks up
    is_open: bool = False  # of `best`: the encoder holds whatever was there, and not what the user named
    balance_by: str | None = None  # a metadata column or a property
    strata_hash: str | None = None  # of its values, which `settled` looks up
    refit: bool = False  # the weights learn from the test images too, and the scores stay those of held-out fits

    @classmethod
    def of(cls, store: Store, run: runs.StoredRun) -> "HeadRequest":
        """The request that made a head, for the data set as it is now. A correction is no part of it."""
        if run.model not in HEADS or run.encoder is None or run.kind not in ("head", "sweep"):
            raise WorkbenchError(f"{run.name!r} is no head, so it can't be fitted again from cached vectors.")
        config, encoder, prompts = run.config, choice.named(store, run.encoder), None
        if "templates" in config and encoder.has_text:
            wording = dict(zip(run.classes, config["words"], strict=True))
            with store.read() as reader:
                classes = datasets.get(reader, run.dataset).classes
            wording = {name: words for name, words in wording.items() if name in classes}
            prompts = prompt_jobs.named(store, run.dataset, config["templates"], wording)
        return cls(
            run.dataset, run.model, encoder, prompts, config.get("mirror", "none"),
            run.imbalance or thinning.NONE, run.remedy or remedies.DEFAULT, run.seed or 0, config.get("fixed_c"),
            config.get("start", "text"), balance_by=config.get("balance_by"),
        ).settled(store)  # fmt: skip

    @property
    def reads_text(self) -> bool:
        by_head = {"zeroshot": True, "prompt": self.start == "text", "gda": self.encoder.has_text}
        return by_head.get(self.head, self.head == "best" and self.encoder.has_text and self.prompts is not None)

    @property
    def train_views(self) -> Views:
        return views_of(mirror=self.mirror in ("train", "both"))

    @property
    def test_views(self) -> Views:
        return views_of(mirror=self.mirror in ("test", "both"))

    def check(self, dataset: Dataset) -> None:
        """Fail on a mistake before any time is spent."""
        for kind, value, known in (
            ("head", self.head, HEADS),
            ("mirror", self.mirror, MIRRORS),
            ("start", self.start, STARTS),
        ):
            if value not in known:
                raise unknown(kind, value, known)
        remedies.named(self.remedy)
        require_valid_c(self.c)
        thinning.kept_counts(self.imbalance, dataset.classes, np.ones(max(1, len(dataset.classes)), np.int64))
        trains = (
            self.imbalance != thinning.NONE or self.remedy not in ("none", remedies.DEFAULT) or self.mirror == "train"
        )
        limits.check_seed(self.seed)
        option = hints.option
        if self.head == "zeroshot" and trains:
            unused = f"{option('imbalance')}, {option('remedy')} and {option('mirror', 'train')}"
            raise WorkbenchError(f"zeroshot doesn't train: leave out {unused}.")
        if self.head == "zeroshot" and self.refit:
            raise WorkbenchError(f"zeroshot learns nothing from labels: leave out {option('refit', True)}.")
        if self.balance_by is not None and self.head in ("zeroshot", "gda"):
            raise WorkbenchError(f"{option('balance_by')} weighs images, which only linear, prompt and best can do.")
        if self.c is not None and self.head != "linear":
            raise WorkbenchError(f"{option('C')} is the penalty of {option('head', 'linear')} only.")
        if self.start != "text" and self.head != "prompt":
            raise WorkbenchError(f"{option('start')} is for {option('head', 'prompt')} only.")
        if self.prompts and not self.reads_text:
            raise WorkbenchError(f"This head reads no text: leave out {option('templates')} and {option('wording')}.")
        if self.reads_text:
            prompt_jobs.require_text(self.encoder)
        if self.mirror != "none":
            datasets.require_mirrorable(dataset)

    def settled(self, store: Store) -> "HeadRequest":
        """With what the workspace decides filled in: the default prompts, the logit scale and the values to balance."""
        request = self
        if self.balance_by is not None:
            with store.read() as reader:
                request = replace(request, strata_hash=digests.of_rows(self.strata(reader)))
        if not self.reads_text:
            return request
        prompts = self.prompts or prompt_jobs.named(store, self.dataset)
        return replace(request, prompts=prompts, logit_scale=prompt_jobs.logit_scale(store, self.encoder))

    def strata(self, reader: Reader) -> pl.DataFrame:
        """The image_id of each image that has a value to balance by, with that value's number from 1."""
        assert self.balance_by is not None
        slices.require_key(reader, self.dataset, self.balance_by)
        return reader.sql(
            """SELECT image_id, dense_rank() OVER (ORDER BY value) AS stratum FROM image_ranges
               WHERE dataset = ? AND key = ? ORDER BY image_id""",
            [self.dataset, self.balance_by],
        )

    def plan(self, dataset: Dataset, kind: str = "head") -> runs.Plan:
        trains, is_best = self.head != "zeroshot", self.head == "best"
        settings: dict[str, Any] = {"version": VERSIONS[self.head], "mirror": self.mirror}
        model = self.head if kind == "head" else kind
        if self.prompts:
            settings |= {"templates": self.prompts.templates, "words": self.prompts.words}
            model += "" if trains and self.prompts.label == defaults.TEMPLATES else f"-{self.prompts.label}"
        if self.logit_scale != CLIP_SCALE:
            settings["logit_scale"] = self.logit_scale
        if self.balance_by is not None:
            settings |= {"balance_by": self.balance_by, "strata": self.strata_hash}
        if self.is_open:
            settings["open"] = True
        if self.refit:
            settings["refit"] = True
        if self.head == "linear":
            settings["fixed_c"] = self.c and float(self.c)
            model += f"-C{self.c:g}" if self.c else ""
        if self.head == "prompt":
            settings["start"] = self.start
            model += "-random" if self.start == "random" else ""
        thinned = self.imbalance != thinning.NONE or kind == "sweep"
        parts = [
            (self.imbalance, thinned),
            (self.remedy, trains and ((thinned and not is_best) or self.remedy != remedies.DEFAULT)),
            (f"mirror-{self.mirror}", self.mirror not in ("none", "both" if is_best else "none")),
            (f"by-{self.balance_by}", self.balance_by is not None),
            (f"seed{self.seed}", trains and (self.seed != 0 or kind == "sweep")),
            ("refit", self.refit),
        ]
        start = [dataset.name, model] if self.is_open else [dataset.name, self.encoder.name, model]
        name = "/".join([*start, *(part for part, shown in parts if shown)])
        if self.mistake:
            name, settings["mistake"] = f"{dataset.name}/{self.mistake}", True
        plan = runs.Plan(name, dataset.name, dataset.revision, kind, self.head, self.encoder.name, settings=settings)
        return replace(plan, imbalance=self.imbalance, remedy=self.remedy, seed=int(self.seed)) if trains else plan
