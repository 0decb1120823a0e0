-- name: scores
SELECT * FROM run_scores WHERE run = $run;

-- name: main_mistake
-- The low end of the interval ranks them, so that one image of a tiny class doesn't lead.
SELECT * FROM mistakes
WHERE run = $run
ORDER BY share_low DESC, sum(n) OVER (PARTITION BY label) DESC, label, predicted
LIMIT 1;

-- name: matrix
WITH counts AS (SELECT label, predicted, n FROM confusion WHERE run = $run)
SELECT * FROM matrix_of('counts', $run, $room);

-- name: cell
SELECT image_id, label, predicted, confidence
FROM predictions_of($run)
WHERE label = $label AND predicted = $predicted
ORDER BY confidence DESC, image_id;

-- name: grouped_cell
WITH answers AS (SELECT image_id, label, predicted, confidence FROM predictions_of($run))
SELECT image_id, label, predicted, confidence
FROM cells_of('answers', $run, $room)
WHERE cell_row = $label AND cell_column = $predicted
ORDER BY confidence DESC, image_id;

-- name: classes
SELECT
    row_number() OVER (ORDER BY m.recall NULLS LAST, m.support DESC, m.position) AS place,
    m.* EXCLUDE (position), s.true_share, s.predicted_share, v.recall AS validation_recall
FROM (FROM class_metrics WHERE run = $run) AS m
JOIN (FROM class_shares WHERE run = $run) AS s USING (class)
LEFT JOIN (FROM validation_class_metrics WHERE run = $run) AS v USING (class)
ORDER BY place;

-- name: diagnosis
SELECT * EXCLUDE (run, run_id) FROM class_diagnoses
WHERE run = $run
ORDER BY recall NULLS FIRST, class;

-- name: mistakes
SELECT image_id, label, predicted, confidence
FROM predictions_of($run)
WHERE label <> predicted AND label = coalesce($label, label) AND predicted = coalesce($predicted, predicted)
ORDER BY confidence DESC, image_id;

-- name: guesses
SELECT image_id, predicted, confidence FROM unlabelled_predictions
WHERE run_id = run_id_of($run) AND predicted = coalesce($predicted, predicted)
ORDER BY confidence DESC, image_id;

-- name: guessed_classes
SELECT c.class, count(p.image_id) AS images, avg(p.confidence) AS confidence
FROM (FROM run_classes WHERE run = $run) AS c
LEFT JOIN (FROM unlabelled_predictions WHERE run_id = run_id_of($run)) AS p ON p.predicted = c.class
GROUP BY c.class
ORDER BY images DESC, c.class;

-- name: leaks
SELECT leaked, accuracy_without FROM accuracy_without_duplicates WHERE run = $run AND leaked > 0;

-- name: top_k
SELECT accuracy FROM top_k($run, $k);

-- name: pairs
SELECT
    row_number() OVER (ORDER BY errors DESC, class_a, class_b) AS place,
    CASE WHEN a_called_b >= b_called_a THEN class_a ELSE class_b END AS label,
    CASE WHEN a_called_b >= b_called_a THEN class_b ELSE class_a END AS predicted,
    greatest(a_called_b, b_called_a) AS n,
    least(a_called_b, b_called_a) AS other_way,
    errors
FROM hardest_pairs
WHERE run = $run
ORDER BY place
LIMIT $pairs;

-- name: calibration
SELECT * FROM calibration($run), calibration_error($run) ORDER BY bin;
