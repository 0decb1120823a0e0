-- name: contents
SELECT
    (SELECT count(*) FROM runs) AS runs,
    (SELECT count(*) FROM predictions) AS predictions,
    (SELECT count(*) FROM embeddings) AS vectors;

-- name: columns
SELECT table_name, list(column_name ORDER BY column_index) AS columns
FROM duckdb_columns()
WHERE database_name = current_database()
GROUP BY table_name;

-- name: example_runs
SELECT
    first(run ORDER BY recommended DESC, validation_balanced_accuracy DESC NULLS LAST, run) AS best,
    arg_min(run, worst_recall) AS weakest,
    CASE WHEN bool_and(split = 'all') THEN 'all' ELSE 'test' END AS split
FROM leading_scores
WHERE kind <> 'sweep' AND NOT stale AND n > 0 AND dataset = (SELECT arg_max(dataset, run_id) FROM runs);

-- name: leaderboard
SELECT run, split, n, accuracy, balanced_accuracy, worst_class, worst_recall
FROM leading_scores
WHERE kind <> 'sweep'
ORDER BY dataset, stale, split, balanced_accuracy DESC;

-- name: weakest_classes
SELECT class, train_count, "precision", recall
FROM run_class_metrics($weakest, split := leading_split($weakest))
ORDER BY recall;

-- name: confident_mistakes
SELECT image_id, label, predicted, confidence
FROM predictions_of($best, split := leading_split($best))
WHERE label <> predicted
ORDER BY confidence DESC;

-- name: two_runs
SELECT * FROM compare($weakest, $best, split := $split);

-- name: remedies
SELECT encoder, imbalance, remedy, balanced_accuracy, balanced_accuracy_sd, rare_recall
FROM sweep_summary;

-- name: class_sizes
SELECT * FROM class_counts
ORDER BY dataset, split, n DESC;
