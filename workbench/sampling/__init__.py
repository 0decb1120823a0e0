"""Which images go where, and how much each counts: splits, folds, thinned subsets and remedies."""
