-- name: encoders
SELECT e.encoder
FROM embeddings AS e
JOIN images AS i USING (image_hash)
WHERE i.dataset = $dataset AND NOT e.mirrored
GROUP BY e.encoder
HAVING count(*) = (SELECT count(*) FROM images WHERE dataset = $dataset)
ORDER BY e.encoder;

-- name: skipped
SELECT image_id, reason FROM skipped_images WHERE dataset = $dataset ORDER BY image_id;
