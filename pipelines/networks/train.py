"""The job that trains one network end to end and stores it as a run."""

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench import hints, limits
from workbench.analysis import diagnosis
from workbench.errors import WorkbenchError
from workbench.features import preprocessing
from workbench.features.reading import VECTOR_ONLY
from workbench.pipelines.networks import backbones, checkpoints, recipes
from workbench.pipelines.networks.recipes import Diverged, Recipe
from workbench.sampling import remedies, thinning, validation
from workbench.store import Store, datasets, runs
from workbench.store.datasets import Dataset

if TYPE_CHECKING:
    from workbench.pipelines.networks.pixels import PixelCache

VERSION = 1  # of the trainer. Raise it when results change, so that old runs aren't taken for new ones


@dataclass(frozen=True)
class NetworkRequest:
    dataset: str
    recipe: Recipe
    imbalance: str = thinning.NONE
    remedy: str = remedies.DEFAULT
    seed: int = 0
    label: str | None = None  # stands for the recipe, the imbalance and the remedy in the default name

    def check(self, dataset: Dataset) -> None:
        """Fail on a mistake before any time is spent."""
        self.recipe.check()
        remedies.named(self.remedy)
        thinning.kept_counts(self.imbalance, dataset.classes, np.ones(max(1, len(dataset.classes)), np.int64))
        limits.check_seed(self.seed)
        if self.recipe.mirror or self.recipe.mirror_averaging:
            datasets.require_mirrorable(dataset)

    def plan(self, dataset: Dataset) -> runs.Plan:
        recipe = self.recipe
        settings = asdict(recipe) | {"version": VERSION, "preprocessing": preprocessing.VERSION}
        if weights := backbones.resolve(recipe.model, pretrained=recipe.pretrained).weights:
            settings["weights"] = weights.repository or weights.hash()  # a local file may change under its name
        parts = [dataset.name, *([self.label] if self.label else self._parts(dataset)), f"seed{self.seed}"]
        name = "/".join(parts if self.seed or self.label else parts[:-1])
        chosen = (self.imbalance, self.remedy, int(self.seed))
        return runs.Plan(name, dataset.name, dataset.revision, "network", recipe.model, None, *chosen, settings)

    def _parts(self, dataset: Dataset) -> list[str]:
        """The model, and whatever departs from its defaults."""
        recipe = self.recipe
        usual = asdict(usual_recipe(dataset, recipe.model, pretrained=recipe.pretrained, optimizer=recipe.optimizer))
        usual["optimizer"] = recipes.make(recipe.model, pretrained=recipe.pretrained).optimizer
        changes = ",".join(_change(name, value) for name, value in asdict(recipe).items() if value != usual[name])
        thinned = self.imbalance != thinning.NONE
        parts = [
            ("finetuned" if recipe.pretrained else "scratch", True),
            (changes, changes),
            (self.imbalance, thinned),
            (self.remedy, thinned or self.remedy != remedies.DEFAULT),
        ]
        return [recipe.model, *(part for part, shown in parts if shown)]


def usual_recipe(dataset: Dataset, model: str, **given: Any) -> Recipe:
    """As `recipes.make`, but by default without mirroring where that would change the class."""
    recipe = recipes.make(model, **given)
    return replace(recipe, mirror=dataset.mirrorable) if given.get("mirror") is None else recipe


def train(
    store: Store, request: NetworkRequest, naming: runs.Naming = runs.DEFAULT_NAMING, cache: "PixelCache | None" = None
) -> str:
    """Train, store and diagnose a network, resuming it if it was interrupted. Returns the run's name."""
    with store.read() as reader:
        dataset = datasets.get(reader, request.dataset)
        if (validation.test_images(reader, dataset.name)["file"] == VECTOR_ONLY).any():
            raise WorkbenchError(
                f"A network needs images, and {dataset.name!r} has only vectors. Use {hints.call('fit')}."
            )
    request.check(dataset)
    plan = request.plan(dataset)
    with store.read() as reader:
        name = runs.existing(reader, plan, naming)
    try:
        name = name or _train(store, dataset, plan, request.recipe, naming, cache)
    finally:
        checkpoints.remove_stale(store)
    diagnosis.diagnose(store, name)
    return name


def _train(
    store: Store, dataset: Dataset, plan: runs.Plan, recipe: Recipe, naming: runs.Naming, cache: "PixelCache | None"
) -> str:
    store.require_writable()
    with checkpoints.claim(store, dataset, plan) as checkpoint:
        with store.read() as reader:
            if name := runs.existing(reader, plan, naming):
                return name
        from workbench.pipelines.networks import runner

        try:
            result = runner.run(store, plan, recipe, checkpoint, cache)
        except Diverged:
            checkpoint.remove()
            raise
        [name] = runs.save(store, [result], naming)
        checkpoint.remove()
    return name


def _change(name: str, value: object) -> str:
    option = name.replace("_", "-")
    return (option if value else f"no-{option}") if isinstance(value, bool) else f"{option}={value}"
