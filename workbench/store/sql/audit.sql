-- The last audit of each data set.
CREATE TABLE audits (
    dataset VARCHAR NOT NULL,
    encoder VARCHAR NOT NULL,
    revision INTEGER NOT NULL,
    version INTEGER NOT NULL,
    unread_images INTEGER NOT NULL
);

-- What each audit estimated: how many labels are wrong, and the margin under which one is suspect. `default_encoder`
-- is what it would have used if it had been given none.
CREATE TABLE audit_details (
    dataset VARCHAR NOT NULL,
    encoder VARCHAR NOT NULL,
    default_encoder VARCHAR NOT NULL,
    wrong_labels INTEGER NOT NULL,
    cut FLOAT NOT NULL
);

-- Each labelled image's log-odds of its label against its strongest rival, from a head that never trained on it.
CREATE TABLE label_margins (
    dataset VARCHAR NOT NULL,
    encoder VARCHAR NOT NULL,
    image_id VARCHAR NOT NULL,
    rival VARCHAR NOT NULL,
    margin FLOAT NOT NULL
);

-- Images that repeat another, byte for byte (exact) or nearly. `copy_of` is a training image if either is.
CREATE TABLE duplicate_pairs (
    dataset VARCHAR NOT NULL,
    encoder VARCHAR NOT NULL,
    image_id VARCHAR NOT NULL,
    copy_of VARCHAR NOT NULL,
    kind VARCHAR NOT NULL,
    similarity FLOAT NOT NULL
);

-- Images that don't belong, each with its score as a multiple of the limit.
CREATE TABLE outlier_scores (
    dataset VARCHAR NOT NULL,
    encoder VARCHAR NOT NULL,
    image_id VARCHAR NOT NULL,
    reason VARCHAR NOT NULL,
    score FLOAT NOT NULL
);

-- Where a sample of each data set's images lies on its 2-D map.
CREATE TABLE map_points (
    dataset VARCHAR NOT NULL,
    encoder VARCHAR NOT NULL,
    image_id VARCHAR NOT NULL,
    x FLOAT NOT NULL,
    y FLOAT NOT NULL
);

-- The 16 × 16 grey levels of each audited image, kept so that the next audit decodes only new ones.
CREATE TABLE sketches (
    dataset VARCHAR NOT NULL,
    image_hash VARCHAR NOT NULL,
    pixels BLOB NOT NULL
);

-- The audits of data sets that haven't changed since. The views below show only these.
CREATE VIEW current_audits AS
    SELECT a.* FROM audits AS a
    JOIN datasets AS d ON d.dataset = a.dataset AND d.revision = a.revision;

-- Images whose label may be wrong, the most doubtful first.
CREATE VIEW label_suspects AS
    SELECT
        m.dataset AS dataset,
        row_number() OVER (PARTITION BY m.dataset ORDER BY m.margin, m.image_id) AS rank,
        m.image_id AS image_id,
        i.split AS split,
        i.label AS label,
        m.rival AS suggested,
        m.margin AS margin
    FROM label_margins AS m
    JOIN current_audits AS a ON a.dataset = m.dataset
    JOIN images AS i ON i.dataset = m.dataset AND i.image_id = m.image_id
    LEFT JOIN audit_details AS d ON d.dataset = m.dataset
    WHERE m.margin < coalesce(d.cut, 0)
    ORDER BY dataset, rank;

-- Images that don't belong, the clearest first. `reason` is blank, tiny, dark, blurred or unfamiliar.
CREATE VIEW outliers AS
    SELECT
        o.dataset AS dataset,
        row_number() OVER (PARTITION BY o.dataset ORDER BY o.score DESC, o.image_id) AS rank,
        o.image_id AS image_id,
        o.reason AS reason,
        i.split AS split,
        i.label AS label,
        o.score AS score
    FROM outlier_scores AS o
    JOIN current_audits AS a ON a.dataset = o.dataset
    JOIN images AS i ON i.dataset = o.dataset AND i.image_id = o.image_id
    ORDER BY dataset, rank;

-- Pairs of exact and near duplicates. `leaks` marks a labelled test image that repeats a labelled training image.
CREATE VIEW duplicates AS
    SELECT
        p.dataset AS dataset,
        p.image_id AS image_id,
        i.split AS split,
        i.label AS label,
        p.copy_of AS copy_of,
        o.split AS copy_split,
        o.label AS copy_label,
        p.kind AS kind,
        p.similarity AS similarity,
        i.split = 'test' AND o.split <> 'test' AND i.label IS NOT NULL AND o.label IS NOT NULL AS leaks,
        coalesce(i.label <> o.label, false) AS labels_differ
    FROM duplicate_pairs AS p
    JOIN current_audits AS a ON a.dataset = p.dataset
    JOIN images AS i ON i.dataset = p.dataset AND i.image_id = p.image_id
    JOIN images AS o ON o.dataset = p.dataset AND o.image_id = p.copy_of
    ORDER BY dataset, leaks DESC, similarity DESC, image_id, copy_of;

-- The labelled test images that have an exact or near copy among the labelled train and validation images.
CREATE VIEW leaked_test_images AS
    SELECT DISTINCT t.dataset AS dataset, t.image_id AS image_id, t.label AS label
    FROM duplicates AS d
    JOIN images AS i ON i.dataset = d.dataset AND i.image_id = d.image_id
    JOIN images AS t ON t.dataset = i.dataset AND t.image_hash = i.image_hash
    WHERE d.leaks AND t.split = 'test' AND t.label IS NOT NULL;

-- How much each audit found. `exact`, `near` and `labels_differ` count pairs. `wrong_labels` is an estimate.
CREATE VIEW audit_totals AS
    SELECT
        a.dataset AS dataset,
        (SELECT count(*) FROM label_margins AS m WHERE m.dataset = a.dataset) AS judged,
        (SELECT count(*) FROM label_suspects AS s WHERE s.dataset = a.dataset) AS suspects,
        count(*) FILTER (d.kind = 'exact') AS exact,
        count(*) FILTER (d.kind = 'near') AS near,
        count(*) FILTER (d.labels_differ) AS labels_differ,
        (SELECT count(i.label) FROM images AS i WHERE i.dataset = a.dataset AND i.split = 'test') AS test_images,
        (SELECT count(*) FROM leaked_test_images AS l WHERE l.dataset = a.dataset) AS leaked,
        (SELECT max(e.wrong_labels) FROM audit_details AS e WHERE e.dataset = a.dataset) AS wrong_labels,
        (SELECT count(*) FROM outlier_scores AS o WHERE o.dataset = a.dataset) AS outliers
    FROM current_audits AS a
    LEFT JOIN duplicates AS d ON d.dataset = a.dataset
    GROUP BY a.dataset;

-- Each run's test accuracy on all images, without the leaked ones, and on just those.
CREATE VIEW accuracy_without_duplicates AS
    SELECT
        r.run AS run,
        r.dataset AS dataset,
        count(*) AS n,
        count(l.image_id) AS leaked,
        avg((p.label = p.predicted)::INTEGER) AS accuracy,
        avg((p.label = p.predicted)::INTEGER) FILTER (l.image_id IS NULL) AS accuracy_without,
        avg((p.label = p.predicted)::INTEGER) FILTER (l.image_id IS NOT NULL) AS accuracy_on_leaked
    FROM runs AS r
    JOIN current_audits AS a ON a.dataset = r.dataset AND a.revision = r.revision
    JOIN predictions AS p ON p.run_id = r.run_id
    LEFT JOIN leaked_test_images AS l ON l.dataset = r.dataset AND l.image_id = p.image_id
    WHERE r.kind <> 'sweep'
    GROUP BY r.run, r.dataset
    ORDER BY dataset, accuracy DESC, run;

-- The 2-D map, with each image's class and the one that a head which never trained on it predicts.
CREATE VIEW image_map AS
    SELECT
        p.dataset AS dataset,
        p.image_id AS image_id,
        p.x AS x,
        p.y AS y,
        i.split AS split,
        i.label AS label,
        CASE WHEN m.margin < 0 THEN m.rival WHEN m.margin >= 0 THEN i.label END AS predicted
    FROM map_points AS p
    JOIN current_audits AS a ON a.dataset = p.dataset
    JOIN images AS i ON i.dataset = p.dataset AND i.image_id = p.image_id
    LEFT JOIN label_margins AS m ON m.dataset = p.dataset AND m.image_id = p.image_id;

-- The cosine similarity of each embedded image of a data set to a unit vector.
CREATE MACRO images_near(dataset_name, encoder_name, query_vector) AS TABLE
    SELECT i.image_id, i.split, i.label, s.similarity
    FROM images AS i
    JOIN (
        SELECT e.image_hash, list_dot_product(e.vector, query_vector) AS similarity
        FROM embeddings AS e
        WHERE CASE WHEN e.encoder = encoder_name THEN NOT e.mirrored ELSE false END
        UNION ALL
        SELECT e.image_hash, (sum(list_dot_product(e.vector, p.piece)) / sqrt(max(p.parts)))::FLOAT
        FROM embeddings AS e
        JOIN (
            SELECT encoder, parts, list_slice(query_vector, first_dimension, first_dimension + dimensions - 1) AS piece
            FROM encoder_parts(encoder_name)
            WHERE parts > 1
        ) AS p ON p.encoder = e.encoder
        WHERE NOT e.mirrored
        GROUP BY e.image_hash
        HAVING count(*) = max(p.parts)
    ) AS s ON s.image_hash = i.image_hash
    WHERE i.dataset = dataset_name;
