-- name: split
SELECT leading_split($run) AS split;

-- name: scores
SELECT * FROM leading_scores WHERE run = $run;

-- name: unlearnable
-- The classes that one fold holds whole, so that the head which scores them has seen none of their images.
SELECT label AS class
FROM fold_predictions
WHERE run_id = run_id_of($run) AND label NOT IN (SELECT label FROM confusion WHERE run = $run)
GROUP BY label
HAVING count(DISTINCT fold) = 1 AND bool_and(label <> predicted)
ORDER BY label;

-- name: leaderboard
SELECT * FROM run_scores WHERE run = $run;

-- name: main_mistake
-- The low end of the interval ranks them, so that one image of a tiny class doesn't lead.
WITH counts AS (SELECT * FROM run_confusion($run, split := $split))
SELECT * FROM mistakes_of('counts')
ORDER BY share_low DESC, sum(n) OVER (PARTITION BY label) DESC, label, predicted
LIMIT 1;

-- name: matrix
WITH counts AS (SELECT label, predicted, n FROM run_confusion($run, split := $split))
SELECT * FROM matrix_of('counts', $run, $room, split := $split);

-- name: cell
SELECT image_id, label, predicted, confidence
FROM predictions_of($run, split := $split)
WHERE label = $label AND predicted = $predicted
ORDER BY confidence DESC, image_id;

-- name: grouped_cell
WITH answers AS (SELECT image_id, label, predicted, confidence FROM predictions_of($run, split := $split))
SELECT image_id, label, predicted, confidence
FROM cells_of('answers', $run, $room, split := $split)
WHERE cell_row = $label AND cell_column = $predicted
ORDER BY confidence DESC, image_id;

-- name: classes
WITH metrics AS MATERIALIZED (SELECT * FROM run_class_metrics($run, split := $split))
SELECT
    row_number() OVER (ORDER BY m.recall NULLS LAST, m.support DESC, m.position) AS place,
    m.* EXCLUDE (position), s.true_share, s.predicted_share, v.recall AS validation_recall, t.recall AS test_recall,
    wilson(m.correct, m.predicted_count, 1) AS precision_high
FROM metrics AS m
JOIN class_shares_of('metrics') AS s USING (class)
LEFT JOIN (FROM validation_class_metrics WHERE run = $run) AS v USING (class)
LEFT JOIN (FROM class_metrics WHERE run = $run) AS t USING (class)
ORDER BY place;

-- name: all_classes
SELECT class, support, "precision", recall, f1, recall_low, recall_high FROM all_class_metrics WHERE run = $run;

-- name: diagnosed_on
SELECT split FROM class_diagnoses WHERE run = $run LIMIT 1;

-- name: diagnosis
SELECT * FROM diagnoses WHERE run = $run;

-- name: mistakes
SELECT image_id, label, predicted, confidence
FROM predictions_of($run, split := $split)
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
SELECT accuracy FROM top_k($run, $k, split := $split);

-- name: pairs
WITH counts AS (SELECT * FROM run_confusion($run, split := $split))
SELECT
    row_number() OVER (ORDER BY errors DESC, class_a, class_b) AS place,
    CASE WHEN a_called_b >= b_called_a THEN class_a ELSE class_b END AS label,
    CASE WHEN a_called_b >= b_called_a THEN class_b ELSE class_a END AS predicted,
    greatest(a_called_b, b_called_a) AS n,
    least(a_called_b, b_called_a) AS other_way,
    errors
FROM hardest_pairs_of('counts')
ORDER BY place
LIMIT $pairs;

-- name: calibration
SELECT * FROM calibration($run, split := $split), calibration_error($run, split := $split) ORDER BY bin;
