-- name: run
SELECT dataset, split, n, accuracy, stale FROM leading_scores WHERE run = $run;

-- name: search
SELECT split, tried FROM slice_searches WHERE run = $run AND inputs IS NOT NULL AND split = leading_split($run);

-- name: weak
SELECT * EXCLUDE (run) FROM weak_slices WHERE run = $run ORDER BY rank;

-- name: images
SELECT image_id, label, predicted, confidence
FROM predictions_of($run, split := leading_split($run))
WHERE image_id IN (SELECT image_id FROM slice_images WHERE run = $run AND slice = $slice)
ORDER BY label = predicted, confidence DESC, image_id;

-- name: keys
SELECT key, min(source) AS source
FROM image_values
WHERE dataset = (SELECT dataset FROM runs WHERE run = $run)
GROUP BY key
ORDER BY source, count(DISTINCT value) = 1, key;

-- name: by
SELECT * FROM slice_metrics($run, $key);

-- name: value_images
SELECT image_id, label, predicted, confidence
FROM predictions_by($run, $key)
WHERE value IS NOT DISTINCT FROM $value
ORDER BY label = predicted, confidence DESC, image_id;

-- name: all_changes
SELECT * FROM compare_slices($a, $b, split := $split, shared := $shared);

-- name: changes
SELECT row_number() OVER (ORDER BY weak_in IS NULL, p_value, slice) AS place, *
FROM compare_slices($a, $b, split := $split, shared := $shared)
ORDER BY place
LIMIT $room;
