-- A run's number. Fails on an unknown run.
CREATE MACRO run_id_of(run_name) AS (
    SELECT CASE WHEN count(*) = 0 THEN error('Unknown run ''' || run_name || '''. See: FROM runs')
        ELSE min(known.run_id) END
    FROM runs AS known
    WHERE known.run = run_name
);

-- The split that a run's figures should rest on: 'all' if it is cross-validated, and else 'test'.
CREATE MACRO leading_split(run_name) AS (
    SELECT CASE WHEN count(*) > 0 THEN 'all' ELSE 'test' END FROM all_confusion AS counted WHERE counted.run = run_name
);

-- The split itself. Fails on one that the run has no predictions for.
CREATE MACRO scored_split(run_name, split_name) AS
    CASE WHEN split_name IN ('test', 'validation') THEN split_name
        WHEN split_name IS DISTINCT FROM 'all' THEN error('split must be ''test'', ''validation'' or ''all''')
        WHEN leading_split(run_name) = 'all' THEN 'all'
        ELSE error('Run ''' || run_name || ''' is not cross-validated, so it has no split ''all''. A head is, where the '
            || 'workbench drew the test split and a class has under 100 test images.') END;

-- One run's predictions on the test split, on validation, or on 'all' labelled images by cross-validation.
CREATE MACRO predictions_of(run, split := 'test') AS TABLE
    SELECT p.* EXCLUDE (run_id) FROM predictions AS p
    WHERE scored_split(run, split) <> 'validation' AND p.run_id = run_id_of(run)
    UNION ALL
    SELECT p.* EXCLUDE (run_id) FROM validation_predictions AS p
    WHERE split = 'validation' AND p.run_id = run_id_of(run)
    UNION ALL
    SELECT p.* EXCLUDE (run_id, fold) FROM fold_predictions AS p
    WHERE split = 'all' AND p.run_id = run_id_of(run);

-- The counts of `predictions_of`, as they were stored with the run.
CREATE MACRO run_confusion(run, split := 'test') AS TABLE
    SELECT c.* EXCLUDE (run_id) FROM confusion AS c
    WHERE scored_split(run, split) = 'test' AND c.run_id = run_id_of(run)
    UNION ALL
    SELECT c.* EXCLUDE (run_id) FROM validation_confusion AS c
    WHERE split = 'validation' AND c.run_id = run_id_of(run)
    UNION ALL
    SELECT c.* EXCLUDE (run_id) FROM all_confusion AS c
    WHERE split = 'all' AND c.run_id = run_id_of(run);

-- One run's rows of class_metrics, on any split.
CREATE MACRO run_class_metrics(run, split := 'test') AS TABLE
    WITH split_counts AS (SELECT * FROM run_confusion(run, split := split))
    SELECT m.* FROM run_classes_with('split_counts') AS m WHERE m.run = run;

-- Predictions from the named relation of (run, image_id, label, logits, classes).
CREATE MACRO decisions_of(logit_relation) AS TABLE
    SELECT
        run,
        image_id,
        label,
        classes[list_position(logits, top)] AS predicted,
        (1 / list_sum(list_transform(logits, lambda logit: exp(logit - top))))::FLOAT AS confidence,
        logits
    FROM (SELECT *, list_max(logits) AS top FROM query_table(logit_relation));

-- Each class's log prior. A class without training images gets the largest, so no correction boosts it.
CREATE MACRO log_priors(run) AS TABLE
    SELECT
        c.class,
        c.position,
        CASE WHEN c.prior IS NULL
            THEN error('Run ''' || c.run || ''' has no training counts, so its prior is unknown. '
                || 'Import it again with them.')
            ELSE ln(CASE WHEN c.prior = 0 OR c.train_count = 0 THEN max(c.prior) OVER () ELSE c.prior END) END AS log_prior
    FROM run_classes AS c
    WHERE c.run_id = run_id_of(run);

-- A run's predictions after adding a list of numbers, one per class, to its logits.
-- Each fold of a corrected run chose its own shift. `align` takes back that share of what sets it apart from the test split's.
CREATE MACRO with_shift(run, shift, split := 'test', align := 0) AS TABLE
    WITH fold_shifts AS (
        SELECT
            json_extract(r.config, '$.logit_shift')::DOUBLE[] AS test_shift,
            unnest(map_keys(json_extract(r.config, '$.fold_shifts')::MAP(INTEGER, DOUBLE[]))) AS fold,
            unnest(map_values(json_extract(r.config, '$.fold_shifts')::MAP(INTEGER, DOUBLE[]))) AS fold_shift
        FROM runs AS r
        WHERE split = 'all' AND align <> 0 AND r.run_id = run_id_of(run)
    ),
    fold_offsets AS (
        SELECT f.image_id, list_transform(s.fold_shift, lambda amount, i: align * (amount - s.test_shift[i])) AS apart
        FROM fold_predictions AS f JOIN fold_shifts AS s USING (fold)
        WHERE split = 'all' AND f.run_id = run_id_of(run)
    ),
    shifted_logits AS (
        SELECT
            p.run,
            p.image_id,
            p.label,
            k.classes,
            CASE WHEN p.logits IS NULL THEN error('Run ''' || p.run || ''' has no logits to correct.')
                WHEN coalesce(list_count(k.amounts), 0) <> len(p.logits) THEN error('Give one number for each class.')
                WHEN o.apart IS NULL THEN list_transform(p.logits, lambda logit, i: (logit + k.amounts[i])::FLOAT)
                ELSE list_transform(p.logits, lambda logit, i: (logit + k.amounts[i] - o.apart[i])::FLOAT) END AS logits
        FROM predictions_of(run, split := split) AS p LEFT JOIN fold_offsets AS o ON o.image_id = p.image_id,
            (SELECT (SELECT list(c.class ORDER BY c.position) FROM log_priors(run) AS c) AS classes,
                shift AS amounts) AS k
    )
    SELECT * FROM decisions_of('shifted_logits');

-- A run's predictions after subtracting strength × log prior from its logits, in each fold its own. 1 corrects to uniform.
CREATE MACRO with_prior(run, strength, split := 'test') AS TABLE
    SELECT * FROM with_shift(
        run,
        (SELECT list(-strength * c.log_prior ORDER BY c.position) FROM log_priors(run) AS c),
        split := split,
        align := strength
    );

-- Reliability bins of equal width: how often a run is right at each confidence.
CREATE MACRO calibration(run, bins := 15, split := 'test') AS TABLE
    SELECT
        bin,
        (bin - 1) / bins AS bin_low,
        bin / bins AS bin_high,
        count(*) AS n,
        avg(confidence) AS confidence,
        avg((label = predicted)::INTEGER) AS accuracy
    FROM (
        SELECT p.*, greatest(1, ceil(p.confidence::DOUBLE * bins))::INTEGER AS bin
        FROM predictions_of(run, split := split) AS p
        WHERE p.confidence IS NOT NULL
    )
    GROUP BY bin
    ORDER BY bin;

-- Expected calibration error. NULL for a run without confidences.
CREATE MACRO calibration_error(run, bins := 15, split := 'test') AS TABLE
    SELECT ratio(sum(n * abs(accuracy - confidence)), sum(n)) AS ece
    FROM calibration(run, bins := bins, split := split);

-- The share of images whose label is among a run's k highest logits. Ties go to the earlier class.
CREATE MACRO top_k(run, k, split := 'test') AS TABLE
    SELECT count(place) AS n, avg((place <= k)::INTEGER) AS accuracy
    FROM (
        SELECT 1 + len(list_filter(logits, lambda logit, i: logit > own OR (logit = own AND i < position))) AS place
        FROM (
            SELECT p.logits, c.position, p.logits[c.position] AS own
            FROM predictions_of(run, split := split) AS p
            JOIN run_classes AS c ON c.class = p.label AND c.run_id = run_id_of(run)
        )
    );
