-- name: leaders
SELECT
    row_number() OVER (ORDER BY stale, balanced_accuracy DESC, run) AS place,
    run, accuracy, accuracy_low, accuracy_high, balanced_accuracy, macro_f1, worst_class, worst_recall,
    validation_balanced_accuracy, n, stale
FROM leaderboard
WHERE dataset = $dataset AND n > 0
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
