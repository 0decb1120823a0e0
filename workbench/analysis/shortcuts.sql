-- name: shortcuts
SELECT * EXCLUDE (run) FROM shortcuts_of($keys, $pairs) WHERE run = $run ORDER BY rank;

-- name: search
SELECT s.keys, r.dataset, r.model, r.encoder, r.config
FROM query_table($searches) AS s JOIN runs AS r USING (run)
WHERE run = $run;

-- name: example
-- The pair of class and value that most clearly agrees.
SELECT class, value, images / in_class AS share, (in_value - images) / (total - in_class) AS other_share
FROM (
    SELECT *, sum(images) OVER (PARTITION BY class) AS in_class, sum(images) OVER (PARTITION BY value) AS in_value,
        sum(images) OVER () AS total
    FROM query_table($pairs)
    WHERE run = $run AND key = $key
)
WHERE agrees
ORDER BY round(share - other_share - 1 / sqrt(in_class), 6) DESC, in_class, class, value
LIMIT 1;

-- name: sides
WITH found AS MATERIALIZED (SELECT * FROM shortcuts_of($keys, $pairs) WHERE run = $run AND disagree_n > 0 AND rank <= $room)
SELECT rank, key, 'agree' AS side, agree_n AS n, agree_accuracy AS accuracy, agree_accuracy_low AS low,
    agree_accuracy_high AS high
FROM found
UNION ALL
SELECT rank, key, 'disagree', disagree_n, disagree_accuracy, disagree_accuracy_low, disagree_accuracy_high FROM found
ORDER BY rank, side;

-- name: held_out_keys
SELECT DISTINCT key FROM hold_out_predictions WHERE run = $run ORDER BY key;
