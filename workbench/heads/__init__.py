"""Heads on cached features. Every head is a matrix: logits = vectors @ weight.T + bias."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench.heads.estimators import GDA, LinearProbe, PromptHead, ZeroShot

__all__ = ["GDA", "LinearProbe", "PromptHead", "ZeroShot"]


def __getattr__(name: str) -> Any:
    """The estimators load on first use, since they import torch and scikit-learn."""
    if name not in __all__:
        raise AttributeError(name)
    from workbench.heads import estimators

    return getattr(estimators, name)
