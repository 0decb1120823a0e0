-- Each image's log-odds of each class, or of the listed ones. They rank as the probabilities do, but never round to 1.
CREATE MACRO class_log_odds(run_name, split := 'test', classes := NULL) AS TABLE
    WITH wanted_classes AS (
        SELECT list(c.class ORDER BY c.position) AS names, list(c.position ORDER BY c.position) AS positions
        FROM run_classes AS c
        WHERE c.run_id = run_id_of(run_name) AND coalesce(list_contains(classes::VARCHAR[], c.class), true)
    ),
    -- The sum of exp(logit) over all classes but the highest is exp(runner_up) × rest.
    summed_logits AS (
        SELECT *, list_sum(list_transform(others, lambda other: exp(other - runner_up))) AS rest
        FROM (
            SELECT *, list_max(others)::DOUBLE AS runner_up
            FROM (
                SELECT *, logits[best]::DOUBLE AS top, logits[:best - 1] || logits[best + 1:] AS others
                FROM (
                    SELECT p.image_id, p.label, p.logits, list_position(p.logits, list_max(p.logits)) AS best
                    FROM predictions_of(run_name, split := split) AS p
                    WHERE p.logits IS NOT NULL
                )
            )
        )
    )
    SELECT
        image_id,
        label,
        class,
        CASE
            -- Imported probabilities. Their rows sum to 1 only up to rounding, which must not part equal ones.
            WHEN logit < -1e-3 AND abs(top + ln(1 + behind)) < 1e-6 THEN logit - ln(1 - exp(least(logit, -1e-3)))
            WHEN logit = top THEN top - runner_up - ln(rest)
            ELSE logit - top - ln(1 + greatest(behind - exp(logit - top), 0))
        END AS log_odds
    FROM (
        SELECT image_id, label, top, runner_up, rest, rest * exp(runner_up - top) AS behind,
            unnest(w.names) AS class, unnest(list_select(logits, w.positions))::DOUBLE AS logit
        FROM summed_logits, wanted_classes AS w
    );

-- For each class and each distinct score: the class's `hits` and the `false_alarms` at that score, and at or above it.
CREATE MACRO ranked_counts(run_name, split := 'test', classes := NULL) AS TABLE
    SELECT
        *,
        (sum(hits) OVER downward)::BIGINT AS hits_so_far,
        (sum(false_alarms) OVER downward)::BIGINT AS false_alarms_so_far
    FROM (
        SELECT class, min(log_odds) AS log_odds, count(*) FILTER (label = class) AS hits,
            count(*) FILTER (label <> class) AS false_alarms
        FROM class_log_odds(run_name, split := split, classes := classes)
        GROUP BY class, round(log_odds, 10)
    )
    WINDOW downward AS (PARTITION BY class ORDER BY log_odds DESC ROWS UNBOUNDED PRECEDING);

-- How well each class's probability ranks its images above the others. NULL without logits, or without such images.
CREATE MACRO ranking_metrics(run, split := 'test', classes := NULL) AS TABLE
    SELECT c.class, m.auroc, m.average_precision
    FROM run_classes AS c
    LEFT JOIN (
        SELECT
            class,
            ratio(sum(false_alarms * (hits_so_far - hits / 2)), sum(hits) * sum(false_alarms)) AS auroc,
            ratio(sum(hits * ratio(hits_so_far, hits_so_far + false_alarms_so_far)), sum(hits)) AS average_precision
        FROM ranked_counts(run, split := split, classes := classes)
        GROUP BY class
    ) AS m ON m.class = c.class
    WHERE c.run_id = run_id_of(run) AND coalesce(list_contains(classes::VARCHAR[], c.class), true)
    ORDER BY c.position;

-- The precision-recall curves of the listed classes, with each threshold also as log-odds.
CREATE MACRO precision_recall_curves(run_name, split := 'test', classes := NULL) AS TABLE
    SELECT
        class,
        log_odds,
        exp(least(log_odds, 0)) / (1 + exp(-abs(log_odds))) AS threshold,
        ratio(hits_so_far, hits_so_far + false_alarms_so_far) AS "precision",
        ratio(hits_so_far, sum(hits) OVER (PARTITION BY class)) AS recall
    FROM ranked_counts(run_name, split := split, classes := classes);

-- The class itself. Fails on one that the run doesn't have.
CREATE MACRO known_class(run_name, class_name) AS (
    SELECT CASE WHEN count(*) > 0 THEN min(known.class)
        ELSE error('Run ''' || run_name || ''' has no class ''' || coalesce(class_name::VARCHAR, 'NULL')
            || '''. See: FROM run_classes') END
    FROM run_classes AS known
    WHERE known.run_id = run_id_of(run_name) AND known.class = class_name::VARCHAR
);

-- Precision and recall if every image whose probability of the class is at least `threshold` were called that.
CREATE MACRO precision_recall(run, class, split := 'test') AS TABLE
    SELECT curve.threshold, curve."precision", curve.recall
    FROM precision_recall_curves(run, split := split, classes := [known_class(run, class)]) AS curve
    ORDER BY curve.log_odds;

-- The runs that `correct` set for a `goal`: recall, precision or costs. `shown` is the recall or precision that
-- validation vouches for. Where that is short of `target`, `images_needed` images of the class could reach it.
CREATE TABLE operating_points (
    run VARCHAR NOT NULL,
    goal VARCHAR NOT NULL,
    class VARCHAR,
    target DOUBLE,
    shown DOUBLE,
    images_needed BIGINT,
    explanation VARCHAR NOT NULL,
    run_id INTEGER NOT NULL
);
