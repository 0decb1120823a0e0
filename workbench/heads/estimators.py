"""The heads as scikit-learn classifiers."""

import warnings
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, Self, TypeVar

import numpy as np
import torch
import xxhash
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from workbench import limits
from workbench.arrays import Floats, Integers
from workbench.devices import wherever_it_fits
from workbench.errors import WorkbenchError, examples
from workbench.heads import gda, linear, prompt
from workbench.heads.matrix import (
    CLIP_SCALE,
    NOT_CONVERGED,
    ClassVectors,
    Examples,
    Fitted,
    Head,
    class_vectors,
    converged,
)
from workbench.sampling import remedies, validation

T = TypeVar("T")
RandomState = int | np.random.RandomState | None
_FLOATS = [np.float32, np.float64]


class _Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`coef_` and `intercept_` have a row per class, or a single one for two classes, as in LogisticRegression."""

    def decision_function(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=_FLOATS, reset=False)
        logits = Head(self.coef_, self.intercept_).logits(np.asarray(X, np.result_type(X, self.coef_)))
        return logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_proba(self, X: ArrayLike) -> Floats:
        logits = self.decision_function(X).astype(np.float64)
        shares: Floats = softmax(np.column_stack([0 * logits, logits]) if logits.ndim == 1 else logits, axis=1)
        return shares

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(axis=1)
        names: NDArray[Any] = self.classes_[best]
        return names

    def _examples(self, X: ArrayLike, y: ArrayLike, seed: int | None, classes: ArrayLike | None = None) -> Examples:
        """Sets `classes_`. With a seed, the examples have validation folds in which identical rows stay together."""
        vectors, y = validate_data(self, X, y, dtype=_FLOATS, order="C", force_writeable=True)
        check_classification_targets(y)
        names, inverse = np.unique(np.asarray(y), return_inverse=True)
        self.classes_ = names if classes is None else np.asarray(classes)
        if len(names) < 2:
            raise WorkbenchError("The labels hold one class, and a classifier needs at least two.")
        labels = self._positions(names)[inverse]
        folds: Integers = np.full(len(labels), validation.ALWAYS_TRAINS)
        if seed is not None:
            units = np.array([xxhash.xxh3_64_intdigest(row) for row in vectors], np.uint64)
            folds = validation.folds(labels, units, np.zeros(len(labels), bool), seed)
        return Examples(vectors[None], labels, folds, len(self.classes_))

    def _positions(self, names: NDArray[Any]) -> Integers:
        position = {name: i for i, name in enumerate(self.classes_.tolist())}
        if strangers := [name for name in names.tolist() if name not in position]:
            raise WorkbenchError(f"These labels are not in `classes`: {examples(strangers)}.")
        return np.array([position[name] for name in names.tolist()])

    def _class_vectors(self, given: ArrayLike | None, scale: float) -> ClassVectors | None:
        if given is None:
            return None
        if not 0 < scale < np.inf:
            raise WorkbenchError(f"logit_scale must be a positive number, not {scale}.")
        vectors = check_array(given, dtype=np.float32, ensure_2d=False, allow_nd=True, input_name="text_vectors")
        if vectors.ndim not in (2, 3) or vectors.shape[-2:] != (len(self.classes_), self.n_features_in_):
            raise WorkbenchError(
                f"text_vectors has shape {vectors.shape}, not ({len(self.classes_)}, {self.n_features_in_}): "
                "one row per class, with an optional first axis of templates."
            )
        return class_vectors(vectors.reshape(-1, *vectors.shape[-2:]), scale)

    def _keep(self, fitted: Fitted) -> Self:
        weight, bias = fitted.head.weight, fitted.head.bias
        two = len(self.classes_) == 2
        self.coef_ = weight[1:] - weight[:1] if two else weight
        self.intercept_ = bias[1:] - bias[:1] if two else bias - bias[fitted.train_counts > 0].mean()
        self.prior_, self.findings_ = fitted.prior, dict(fitted.findings)
        return self


class LinearProbe(_Classifier):
    """L2 logistic regression. `C` is scikit-learn's, and None chooses it on held-out rows, giving `C_`."""

    def __init__(self, C: float | None = None, remedy: str = remedies.DEFAULT, random_state: RandomState = 0) -> None:
        self.C, self.remedy, self.random_state = C, remedy, random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        data = self._examples(X, y, _seed(self.random_state) if self.C is None else None)
        [fitted] = _on_device(linear.fit, data, [remedies.named(self.remedy)], self.C)
        if not converged(fitted.findings):
            warnings.warn(f"{NOT_CONVERGED} Lower C, or scale the columns of X.", ConvergenceWarning, stacklevel=2)
        self.C_ = fitted.findings["C"]
        return self._keep(fitted)


class GDA(_Classifier):
    """Gaussian discriminant analysis. With `text_vectors`, a class in `classes` needs no training rows."""

    def __init__(
        self,
        text_vectors: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        remedy: str = remedies.DEFAULT,
        random_state: RandomState = 0,
        logit_scale: float = CLIP_SCALE,
    ) -> None:
        self.text_vectors, self.classes, self.remedy = text_vectors, classes, remedy
        self.random_state, self.logit_scale = random_state, logit_scale

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        data = self._examples(X, y, _seed(self.random_state), self.classes)
        text = self._class_vectors(self.text_vectors, self.logit_scale)
        return self._keep(_on_device(gda.fit, data, text, remedies.named(self.remedy)))


class PromptHead(_Classifier):
    """Class vectors learned from `text_vectors`, or from a random start. The rows of X should have unit length."""

    def __init__(
        self,
        text_vectors: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        remedy: str = remedies.DEFAULT,
        epochs: int = prompt.Hyperparameters.epochs,
        random_state: RandomState = 0,
        logit_scale: float = CLIP_SCALE,
    ) -> None:
        self.text_vectors, self.classes, self.remedy = text_vectors, classes, remedy
        self.epochs, self.random_state, self.logit_scale = epochs, random_state, logit_scale

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # it has no bias, and its small steps are meant for a start from text
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        data = self._examples(X, y, None, self.classes)
        limits.require_between("epochs", self.epochs, 1)
        text, remedy = self._class_vectors(self.text_vectors, self.logit_scale), remedies.named(self.remedy)
        settings = prompt.Hyperparameters(epochs=self.epochs)
        return self._keep(_on_device(prompt.fit, data, text, remedy, settings, _seed(self.random_state)))


class ZeroShot(_Classifier):
    """The nearest of `text_vectors`, (classes, d) or (templates, classes, d). `fit` only checks X and y."""

    def __init__(self, text_vectors: ArrayLike, classes: ArrayLike, logit_scale: float = CLIP_SCALE) -> None:
        self.text_vectors, self.classes, self.logit_scale = text_vectors, classes, logit_scale

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required, tags.classifier_tags.poor_score = False, True  # it learns nothing from labels
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        self.classes_ = np.asarray(self.classes)
        if y is None:
            validate_data(self, X, dtype=_FLOATS)
        else:
            _, labels = validate_data(self, X, y, dtype=_FLOATS)
            check_classification_targets(labels)
            self._positions(np.unique(labels))
        if (text := self._class_vectors(self.text_vectors, self.logit_scale)) is None:
            raise WorkbenchError("ZeroShot needs text_vectors.")
        equal = np.ones(len(self.classes_), np.int64)
        return self._keep(Fitted(text.zero_shot, equal, equal / equal.sum()))


def _seed(random_state: RandomState) -> int:
    """A number is the seed that `fit` takes. None draws one from NumPy's global generator, as scikit-learn does."""
    generator = check_random_state(random_state)
    return int(random_state if isinstance(random_state, Integral) else generator.randint(2**31 - 1))


def _on_device(fit: Callable[..., T], data: Examples, *settings: object) -> T:
    work = partial(fit, data, *settings)
    if data.vectors.dtype == np.float64 and torch.backends.mps.is_available():  # Apple's GPUs have no float64
        return work(torch.device("cpu"))
    return wherever_it_fits(work)
