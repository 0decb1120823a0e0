-- name: runs
SELECT run, kind
FROM runs
WHERE dataset = $dataset AND run_id IN (SELECT run_id FROM epochs)
ORDER BY kind <> 'network', run_id DESC;

-- name: curves
SELECT
    substr(run, 1 + starts_with(run, $prefix)::INTEGER * length($prefix)) AS name,
    list_position($runs, run) AS place,
    *,
    CASE WHEN max(abs(validation_balanced_accuracy - validation_accuracy)) OVER (PARTITION BY run) > 1e-9
        THEN validation_balanced_accuracy END AS balanced_where_different,
    (run, epoch) IN (SELECT (run, epoch) FROM learning_rate_drops) AS dropped
FROM training_curves
WHERE list_contains($runs, run)
ORDER BY place, epoch;

-- name: summary
SELECT * FROM training_summary WHERE list_contains($runs, run) ORDER BY list_position($runs, run);

-- name: drops
SELECT *, 100 * gain AS gain_points FROM learning_rate_drops WHERE list_contains($runs, run) ORDER BY run, epoch;

-- name: pairs
SELECT * FROM shared_hard_pairs($runs) LIMIT $most;

-- name: study
SELECT l.row_name, l.seed, l.run, s.accuracy
FROM study_runs AS l
JOIN run_scores AS s ON s.run = l.run
WHERE l.study = $study AND list_contains($runs, l.run)
ORDER BY l.row_name, l.seed;
