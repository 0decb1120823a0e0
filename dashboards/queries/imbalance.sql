-- name: lopsided_runs
-- The runs whose classes differ in size, the recommended one and then the most lopsided prior first. Those without
-- logits can't move, and go last. The slider would undo an operating point.
SELECT run FROM run_classes
JOIN runs AS r USING (run)
JOIN datasets AS d USING (dataset)
WHERE dataset = $dataset AND (kind <> 'sweep' OR run = $linked) AND train_count > 0 AND prior > 0
    AND run NOT IN (SELECT run FROM operating_points)
GROUP BY run, r.revision, d.revision
HAVING max(train_count) > min(train_count)
ORDER BY
    run IN (SELECT run FROM predictions WHERE confidence IS NULL),
    r.revision <> d.revision,
    run NOT IN (SELECT run FROM run_scores WHERE dataset = $dataset AND recommended),
    round(max(prior) / min(prior), 3) DESC,
    run;

-- name: unvalidated
SELECT class FROM run_classes
WHERE run = $run AND train_count > 0 AND class NOT IN (SELECT label FROM validation_confusion WHERE run = $run)
ORDER BY train_count, position;

-- name: matrix
WITH moved AS (SELECT * FROM with_shift($run, $shift::DOUBLE[], split := $split)),
counts AS (SELECT * FROM confusion_of('moved'))
SELECT * FROM matrix_of('counts', $run, $room, split := $split);

-- name: metrics
WITH moved AS (SELECT * FROM with_shift($run, $shift::DOUBLE[], split := $split)),
counts AS MATERIALIZED (SELECT * FROM confusion_of('moved'))
SELECT
    row_number() OVER (ORDER BY own.train_count DESC, own.position) AS place,
    row_number() OVER (ORDER BY own.recall NULLS LAST, own.position) AS worst,
    class,
    own.train_count,
    own.recall AS own_recall,
    new.recall,
    own."precision" AS own_precision,
    new."precision",
    s.accuracy, s.balanced_accuracy, s.worst_class, s.worst_recall
FROM run_class_metrics($run, split := $split) AS own
LEFT JOIN class_metrics_of('counts') AS new USING (class)
CROSS JOIN scores_of('counts') AS s
ORDER BY place;

-- name: sweep
SELECT
    encoder, imbalance, remedy, seeds, imbalance_ratio, balanced_accuracy, balanced_accuracy_sd, balanced_accuracy_min,
    balanced_accuracy_max, accuracy, frequent_recall, rare_recall, mirror, fixed_c,
    'mirror ' || mirror || ', C ' || coalesce(fixed_c::VARCHAR, 'chosen on validation') AS variant
FROM sweep_summary
WHERE dataset = $dataset
ORDER BY mirror <> 'none', fixed_c NULLS FIRST, encoder, imbalance_ratio, imbalance, remedy;

-- name: thirds
SELECT row_number() OVER (ORDER BY rare_recall, remedy) AS place, remedy, frequent_recall, rare_recall, seeds
FROM sweep_summary
WHERE dataset = $dataset AND encoder = $encoder AND imbalance = $imbalance AND mirror = $mirror
    AND fixed_c IS NOT DISTINCT FROM $fixed_c
ORDER BY place;

-- name: absorbed
WITH cells AS MATERIALIZED (
    SELECT run FROM sweep_cells
    WHERE dataset = $dataset AND encoder = $encoder AND imbalance = $imbalance AND remedy = $remedy
        AND mirror = $mirror AND fixed_c IS NOT DISTINCT FROM $fixed_c AND NOT stale
),
sizes AS (SELECT class, max(train_count) AS train_count FROM run_classes JOIN cells USING (run) GROUP BY class),
taken AS (
    SELECT label, predicted, sum(share) / (SELECT count(*) FROM cells) AS share
    FROM mistakes
    WHERE run IN (SELECT run FROM cells)
    GROUP BY label, predicted
)
SELECT
    row_number() OVER (ORDER BY share DESC, label, predicted) AS place,
    label, predicted, share, l.train_count AS label_count, p.train_count AS predicted_count
FROM taken
JOIN sizes AS l ON l.class = label
JOIN sizes AS p ON p.class = predicted
ORDER BY place
LIMIT $most;

-- name: encoders
SELECT encoder FROM encoders
ORDER BY encoder NOT IN (SELECT coalesce(encoder, '') FROM runs WHERE dataset = $dataset), encoder;
