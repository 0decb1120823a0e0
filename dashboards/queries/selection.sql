-- name: datasets
-- The one with the newest run comes first.
SELECT dataset FROM datasets LEFT JOIN runs USING (dataset)
GROUP BY dataset
ORDER BY max(run_id) DESC NULLS LAST, dataset;

-- name: dataset_of
SELECT dataset FROM runs WHERE run = $run;

-- name: runs
SELECT run, run_id, kind, model, encoder, imbalance, remedy, seed FROM runs WHERE dataset = $dataset ORDER BY run_id;

-- name: ranked
-- No score on test or on all images has a say in which run a page opens on.
SELECT run, kind, n FROM run_scores
WHERE dataset = $dataset
ORDER BY
    stale, NOT recommended, run IN (SELECT run FROM operating_points), all_n IS NULL,
    validation_balanced_accuracy DESC NULLS LAST, run;
