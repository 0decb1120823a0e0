-- name: leaders
-- Cross-validated runs come first, and are not ranked against those that have test scores only.
SELECT
    row_number() OVER (ORDER BY stale, split, balanced_accuracy DESC, run) AS place,
    run, split, n, balanced_accuracy, balanced_accuracy_low, balanced_accuracy_high, accuracy, macro_f1, worst_class,
    worst_recall, test_balanced_accuracy, validation_balanced_accuracy, stale, recommended, refit
FROM leading_scores
WHERE dataset = $dataset AND kind <> 'sweep' AND n > 0 AND split = coalesce($split, split)
    AND (len($model) = 0 OR list_contains($model, model))
    AND (len($encoder) = 0 OR list_contains($encoder, encoder))
    AND (len($imbalance) = 0 OR list_contains($imbalance, imbalance))
    AND (len($remedy) = 0 OR list_contains($remedy, remedy))
    AND contains(lower(run), lower($search))
ORDER BY place
LIMIT $most;

-- name: counts
SELECT class, split, n, dense_rank() OVER (ORDER BY total DESC, class) AS place, total
FROM (SELECT *, (sum(n) OVER (PARTITION BY class))::BIGINT AS total FROM class_counts WHERE dataset = $dataset)
WHERE class IS NOT NULL
ORDER BY place, split;
