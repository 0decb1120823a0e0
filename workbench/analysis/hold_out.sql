-- name: scores
SELECT * EXCLUDE (run, key) FROM hold_out_scores_of($predictions)
WHERE run = $run AND key = $key
ORDER BY accuracy NULLS LAST, value;
