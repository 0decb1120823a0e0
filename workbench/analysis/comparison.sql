-- name: runs
SELECT
    count(DISTINCT test_images_hash) = 1 AS same_test_images,
    count(DISTINCT dataset) = 1 AS same_dataset,
    count(DISTINCT (dataset, r.revision)) = 1 AS same_revision,
    leading_split($a) = 'all' AS a_cross_validated,
    leading_split($b) = 'all' AS b_cross_validated,
    bool_or(r.revision <> d.revision) AS stale,
    bool_and(r.revision <> d.revision) AS both_stale
FROM runs AS r JOIN datasets AS d USING (dataset)
WHERE run IN ($a, $b);

-- name: refit
SELECT run FROM run_scores WHERE run IN ($a, $b) AND refit ORDER BY run;

-- name: sides
-- Each run's own scores, on the images that are compared.
WITH pairs AS MATERIALIZED (SELECT * FROM paired($a, $b, split := $split, shared := $shared)),
answers AS (
    SELECT 'A' AS run, label, predicted_a AS predicted FROM pairs UNION ALL SELECT 'B', label, predicted_b FROM pairs
),
counts AS (SELECT * FROM confusion_of('answers'))
SELECT * FROM scores_of('counts') ORDER BY run;

-- name: scores
SELECT * FROM compare($a, $b, split := $split, shared := $shared);

-- name: intervals
WITH result AS MATERIALIZED (SELECT * FROM compare($a, $b, split := $split, shared := $shared))
SELECT 1 AS place, 'Balanced accuracy' AS measure, balanced_difference AS difference, balanced_difference_low AS low,
    balanced_difference_high AS high
FROM result
UNION ALL
SELECT 2, 'Accuracy', difference, difference_low, difference_high FROM result
ORDER BY place;

-- name: changes
-- The classes with the largest losses and gains in recall, and the rest in one row.
SELECT
    CASE WHEN turn <= $room THEN class ELSE '(other classes)' END AS class,
    sum(support)::BIGINT AS support,
    sum(fixed)::BIGINT AS fixed,
    sum(broken)::BIGINT AS broken,
    avg(recall_a) AS recall_a,
    avg(recall_b) AS recall_b,
    row_number() OVER (ORDER BY min(turn) > $room, avg(difference), min(class)) AS place
FROM (
    SELECT *, least(2 * loss - 1, 2 * (count(*) OVER () + 1 - loss)) AS turn
    FROM (
        SELECT *, row_number() OVER (ORDER BY difference, class) AS loss
        FROM compare_classes($a, $b, split := $split, shared := $shared)
    )
)
GROUP BY 1
ORDER BY place;

-- name: classes
SELECT * FROM compare_classes($a, $b, split := $split, shared := $shared) ORDER BY abs(difference) DESC, class;

-- name: images
-- What the first run gets wrong and the second right, the most confident mistake first.
SELECT image_id, label, predicted_a AS mistaken_for, confidence_a AS confidence
FROM paired($wrong, $right, split := $split, shared := $shared)
WHERE predicted_a <> label AND predicted_b = label AND (len($classes) = 0 OR list_contains($classes, label))
ORDER BY confidence DESC, image_id;
