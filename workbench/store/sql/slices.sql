-- What a text stands for on a scale: a number, or the seconds since 1970 of a date that starts with its year.
CREATE MACRO number_of(text) AS
    CASE WHEN isfinite(TRY_CAST(text AS DOUBLE)) THEN TRY_CAST(text AS DOUBLE)
        WHEN text LIKE '____-%' OR text LIKE '____/%' THEN
            coalesce(epoch(TRY_CAST(text AS TIMESTAMP)), epoch(TRY_CAST(text || '-01' AS TIMESTAMP))) END;

-- Each image's metadata and measured properties, as text. `source` is metadata or property, and a metadata column hides
-- the property of its name. `number` puts numbers and dates in order, unless the key is an id, such as patient_id.
CREATE VIEW image_values AS
    SELECT
        dataset AS dataset,
        image_id AS image_id,
        key AS key,
        value AS value,
        CASE WHEN NOT regexp_matches(key, '(^|[^a-zA-Z])(?i:id)$|[a-z]I[dD]$') THEN number_of(value) END AS number,
        source AS source
    FROM (
        SELECT dataset, image_id, key, value, 'metadata' AS source FROM image_metadata
        UNION ALL
        SELECT dataset, image_id, key, value, 'property'
        FROM (
            SELECT
                dataset,
                image_id,
                unnest(['brightness', 'contrast', 'sharpness', 'size', 'shape', 'greyscale', 'camera', 'date']) AS key,
                unnest([
                    round(brightness::DOUBLE, 4)::VARCHAR, round(contrast::DOUBLE, 4)::VARCHAR,
                    round(sharpness::DOUBLE, 4)::VARCHAR, size::VARCHAR, round(shape::DOUBLE, 3)::VARCHAR,
                    greyscale::VARCHAR, camera, date::VARCHAR
                ]) AS value
            FROM image_properties
        ) AS measured
        ANTI JOIN (SELECT DISTINCT dataset, key FROM image_metadata) AS given USING (dataset, key)
        WHERE value IS NOT NULL
    );

-- The same with each key's numbers or dates in five ranges of about equal size, where it has more than 20 different ones.
-- `place` orders a key's values.
CREATE VIEW image_ranges AS
    SELECT
        dataset AS dataset,
        image_id AS image_id,
        key AS key,
        CASE WHEN fifth IS NULL THEN value WHEN lowest.number = highest.number THEN lowest.value
            ELSE lowest.value || ' to ' || highest.value END AS value,
        CASE WHEN fifth IS NULL THEN number ELSE lowest.number END AS place,
        source AS source
    FROM (
        SELECT
            *,
            min({'number': number, 'value': value}) OVER (PARTITION BY dataset, key, fifth) AS lowest,
            max({'number': number, 'value': value}) OVER (PARTITION BY dataset, key, fifth) AS highest
        FROM (
            SELECT *, CASE WHEN number IS NOT NULL AND max(step) OVER scale > 20
                THEN 5 * below // count(*) OVER scale END AS fifth
            FROM (
                SELECT *, dense_rank() OVER ordered AS step, rank() OVER ordered - 1 AS below
                FROM image_values
                WINDOW ordered AS (PARTITION BY dataset, key, number IS NULL ORDER BY number)
            )
            WINDOW scale AS (PARTITION BY dataset, key, number IS NULL)
        )
    );

-- A run's predictions, each with the image's value or range of a key, or NULL. The split is the leading one by default.
CREATE MACRO predictions_by(run_name, key_name, split := NULL) AS TABLE
    WITH keyed_images AS MATERIALIZED (
        SELECT v.image_id, v.value, v.place FROM image_ranges AS v
        WHERE v.key = key_name AND v.dataset = (SELECT r.dataset FROM runs AS r WHERE r.run_id = run_id_of(run_name))
    )
    SELECT p.run, p.image_id, p.label, p.predicted, p.confidence, v.value, v.place
    FROM predictions_of(run_name, split := coalesce(split, leading_split(run_name))) AS p
    LEFT JOIN keyed_images AS v USING (image_id)
    WHERE CASE WHEN EXISTS (SELECT 1 FROM keyed_images) THEN true
        ELSE error('No image of run ''' || run_name || ''' has a value for ''' || key_name
            || '''. See: SELECT DISTINCT dataset, key FROM image_values') END;

-- The accuracy that each row's class has in its run, beside the rows of the named relation of (run, label, predicted).
CREATE MACRO with_class_recall(prediction_relation) AS TABLE
    SELECT *, avg((label = predicted)::INTEGER) OVER (PARTITION BY run, label) AS class_recall
    FROM query_table(prediction_relation);

-- A run's scores for each value of a metadata key or property, with 95 % intervals. Numbers and dates come in ranges, and
-- images without a value last. `expected_accuracy` is what the run's recall on each class predicts for the value's mix.
CREATE MACRO slice_metrics(run, key, split := NULL) AS TABLE
    WITH valued_predictions AS (SELECT * FROM predictions_by(run, key, split := split)),
    -- Each value is scored as if it were a run. No value is empty, so that stands for none.
    value_counts AS MATERIALIZED (
        SELECT coalesce(p.value, '') AS run, p.label, p.predicted, count(*) AS n, min(p.place) AS place,
            sum(p.class_recall) AS expected
        FROM with_class_recall('valued_predictions') AS p
        GROUP BY p.value, p.label, p.predicted
    )
    SELECT
        nullif(s.run, '') AS value, s.n, s.accuracy, s.accuracy_low, s.accuracy_high,
        s.balanced_accuracy, s.balanced_accuracy_low, s.balanced_accuracy_high,
        v.expected / s.n AS expected_accuracy, s.classes
    FROM scores_of('value_counts') AS s
    JOIN (SELECT c.run, min(c.place) AS place, sum(c.expected) AS expected FROM value_counts AS c GROUP BY c.run) AS v
        ON v.run = s.run
    ORDER BY v.place NULLS LAST, nullif(s.run, '') NULLS LAST;

-- The runs that have been searched for weak slices, and how many slices were `tried`. `inputs` stands for what the search
-- saw, and is NULL once the data set's metadata has changed.
CREATE TABLE slice_searches (
    run VARCHAR NOT NULL,
    split VARCHAR NOT NULL,
    tried BIGINT NOT NULL,
    inputs VARCHAR,
    run_id INTEGER NOT NULL
);

-- What those searches found. `kind` is metadata, property, pair, within class or region, and `p_value` allows for all
-- the slices that were tried.
CREATE TABLE found_slices (
    run VARCHAR NOT NULL,
    rank INTEGER NOT NULL,
    slice VARCHAR NOT NULL,
    kind VARCHAR NOT NULL,
    p_value DOUBLE NOT NULL,
    run_id INTEGER NOT NULL
);

-- The scored images of each weak slice.
CREATE TABLE slice_images (
    run VARCHAR NOT NULL,
    slice VARCHAR NOT NULL,
    image_id VARCHAR NOT NULL,
    run_id INTEGER NOT NULL
);

-- The unit-length vectors of the conditions, such as "at night", that name regions of an encoder's embedding.
CREATE TABLE condition_embeddings (
    encoder VARCHAR NOT NULL,
    text VARCHAR NOT NULL,
    vector FLOAT[] NOT NULL USING COMPRESSION uncompressed
);

-- The scores of slices, from named relations like found_slices, like slice_images, and of the runs' predictions.
CREATE MACRO weak_slices_of(slice_relation, image_relation, scored_relation) AS TABLE
    SELECT
        s.run AS run,
        s.rank AS rank,
        s.slice AS slice,
        m.n AS n,
        ratio(m.correct, m.n) AS accuracy,
        m.expected AS expected_accuracy,
        wilson(m.correct, m.n, -1) AS accuracy_low,
        wilson(m.correct, m.n, 1) AS accuracy_high,
        s.kind AS kind,
        s.p_value AS p_value
    FROM query_table(slice_relation) AS s
    JOIN (
        SELECT i.run, i.slice, count(*) AS n, count(*) FILTER (p.label = p.predicted) AS correct,
            avg(p.class_recall) AS expected
        FROM query_table(image_relation) AS i
        JOIN with_class_recall(scored_relation) AS p ON p.run = i.run AND p.image_id = i.image_id
        GROUP BY i.run, i.slice
    ) AS m ON m.run = s.run AND m.slice = s.slice;

-- Where each searched run clearly does worse than its mix of classes predicts, the surest first.
CREATE VIEW weak_slices AS
    WITH searched_predictions AS (
        SELECT run, image_id, label, predicted FROM predictions WHERE run_id IN (SELECT run_id FROM found_slices)
        UNION ALL
        SELECT run, image_id, label, predicted FROM fold_predictions
        WHERE run_id IN (SELECT run_id FROM slice_searches WHERE split = 'all')
    )
    SELECT * FROM weak_slices_of('found_slices', 'slice_images', 'searched_predictions')
    ORDER BY run, rank;

-- Accuracy of b minus a, with its paired 95 % interval, on the weak slices of either run and on each metadata value or
-- range with at least 10 images. `clear` says that the difference stands after allowing for the number of rows.
CREATE MACRO compare_slices(a, b, split := 'test', shared := false) AS TABLE
    WITH compared_members AS (
        SELECT v.key || ' = ' || v.value AS slice, v.image_id, NULL AS weak_in
        FROM image_ranges AS v
        WHERE v.source = 'metadata' AND v.dataset = (SELECT r.dataset FROM runs AS r WHERE r.run_id = run_id_of(a))
        UNION ALL
        SELECT i.slice, i.image_id, 'a' FROM slice_images AS i WHERE i.run_id = run_id_of(a)
        UNION ALL
        SELECT i.slice || CASE WHEN s.kind = 'region' THEN ' in B' ELSE '' END, i.image_id, 'b'
        FROM slice_images AS i
        JOIN found_slices AS s ON s.run_id = i.run_id AND s.slice = i.slice
        WHERE i.run_id = run_id_of(b)
    ),
    slice_changes AS MATERIALIZED (
        SELECT
            m.slice,
            CASE WHEN min(m.first_weak) < max(m.last_weak) THEN 'both' ELSE min(m.first_weak) END AS weak_in,
            count(*) AS n,
            avg((p.predicted_a = p.label)::INTEGER) AS accuracy_a,
            avg((p.predicted_b = p.label)::INTEGER) AS accuracy_b,
            count(*) FILTER (p.predicted_b = p.label AND p.predicted_a <> p.label) AS fixed,
            count(*) FILTER (p.predicted_a = p.label AND p.predicted_b <> p.label) AS broken
        FROM (
            SELECT slice, image_id, min(weak_in) AS first_weak, max(weak_in) AS last_weak
            FROM compared_members GROUP BY slice, image_id
        ) AS m
        JOIN paired(a, b, split := split, shared := shared) AS p USING (image_id)
        GROUP BY m.slice
        HAVING count(*) >= 10 OR min(m.first_weak) IS NOT NULL
    )
    SELECT c.*, d.difference, d.low, d.high, d.p_value, d.p_value * count(*) OVER () < 0.05 AS clear
    FROM slice_changes AS c,
        LATERAL (WITH one_slice AS (SELECT c.n, c.fixed, c.broken) SELECT * FROM paired_difference_of('one_slice')) AS d
    ORDER BY c.weak_in IS NULL, d.p_value, c.slice;
