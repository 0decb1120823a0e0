-- name: audit
SELECT a.encoder, a.revision, a.revision <> d.revision AS stale
FROM audits AS a
JOIN datasets AS d USING (dataset)
WHERE dataset = $dataset;

-- name: totals
FROM audit_totals WHERE dataset = $dataset;

-- name: suspects
SELECT * FROM label_suspects WHERE dataset = $dataset ORDER BY rank;

-- name: duplicates
SELECT * FROM duplicates
WHERE dataset = $dataset
ORDER BY leaks DESC, similarity DESC, image_id, copy_of;

-- name: outliers
SELECT * FROM outliers WHERE dataset = $dataset ORDER BY rank;

-- name: leaked
SELECT image_id FROM leaked_test_images WHERE dataset = $dataset;

-- name: accuracy
SELECT * FROM accuracy_without_duplicates
WHERE dataset = $dataset
ORDER BY accuracy DESC, run;

-- name: map
SELECT
    image_id, x, y, split, label, predicted,
    CASE WHEN predicted IS NULL THEN 'Not judged' WHEN predicted = label THEN 'Right' ELSE 'Wrong' END AS outcome
FROM image_map
WHERE dataset = $dataset
ORDER BY outcome, hash(image_id);
