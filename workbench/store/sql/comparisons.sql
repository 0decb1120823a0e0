-- Two runs' predictions side by side. Fails unless both were scored on the same images and labels.
CREATE MACRO paired(a, b, split := 'test', shared := false) AS TABLE
    SELECT image_id, label, predicted_a, predicted_b, confidence_a, confidence_b
    FROM (
        SELECT
            x.image_id,
            x.label,
            x.predicted AS predicted_a,
            y.predicted AS predicted_b,
            x.confidence AS confidence_a,
            y.confidence AS confidence_b,
            x.image_id IS NOT NULL AND y.image_id IS NOT NULL AS in_both
        FROM predictions_of(a, split := split) AS x
        FULL JOIN predictions_of(b, split := split) AS y ON x.image_id = y.image_id AND x.label = y.label
    ), (
        SELECT count(DISTINCT r.test_images_hash) = 1 AS same_images, count(DISTINCT r.dataset) = 1 AS same_dataset
        FROM runs AS r
        WHERE r.run_id = run_id_of(a) OR r.run_id = run_id_of(b)
    )
    WHERE CASE
        WHEN in_both AND same_images THEN true
        WHEN shared AND same_dataset THEN in_both
        ELSE error('Runs ''' || a || ''' and ''' || b || ''' were scored on different images or labels. '
            || 'Within one data set, the option "shared" takes the images that they have in common. '
            || 'A stale run can also be fitted again.')
    END;

-- Per class of the named relation of (label, predicted_a, predicted_b): what b fixes and breaks, and both recalls.
CREATE MACRO class_changes_of(pair_relation) AS TABLE
    SELECT
        label AS class,
        count(*) AS support,
        count(*) FILTER (predicted_b = label AND predicted_a <> label) AS fixed,
        count(*) FILTER (predicted_a = label AND predicted_b <> label) AS broken,
        avg((predicted_a = label)::INTEGER) AS recall_a,
        avg((predicted_b = label)::INTEGER) AS recall_b,
        recall_b - recall_a AS difference
    FROM query_table(pair_relation)
    GROUP BY label;

-- The mean gain over the rows of the named relation of (n, fixed, broken), with Bonett and Price's 95 % interval.
-- It adds one imagined image to either kind of disagreement, spread over the rows, so few images never look certain.
CREATE MACRO paired_difference_of(strata_relation) AS TABLE
    SELECT difference, greatest(-1, centre - reach) AS low, least(1, centre + reach) AS high
    FROM (
        SELECT
            avg((fixed - broken) / n) AS difference,
            avg(gain) AS centre,
            -- A row of one image shows no spread of its own, so its gain takes nothing off the variance.
            z95() * sqrt(sum(((fixed + broken + imagined) / size - (gain * (n - 1) / n) ** 2) / size)) / count(*) AS reach
        FROM (
            SELECT *, n + imagined AS size, (fixed - broken) / (n + imagined) AS gain
            FROM (SELECT *, 2 / count(*) OVER () AS imagined FROM query_table(strata_relation))
        )
    );

-- Per class, the images that run b fixes and breaks against run a.
CREATE MACRO compare_classes(a, b, split := 'test', shared := false) AS TABLE
    WITH compared_pairs AS (SELECT * FROM paired(a, b, split := split, shared := shared))
    SELECT * FROM class_changes_of('compared_pairs')
    ORDER BY difference, class;

-- Paired comparison, b minus a: the exact McNemar test, and both differences with 95 % intervals.
CREATE MACRO compare(a, b, split := 'test', shared := false) AS TABLE
    WITH compared_classes AS MATERIALIZED (
        SELECT support AS n, fixed, broken FROM compare_classes(a, b, split := split, shared := shared)
    ),
    compared_total AS (
        SELECT sum(n)::BIGINT AS n, sum(fixed)::BIGINT AS fixed, sum(broken)::BIGINT AS broken FROM compared_classes
    ),
    mcnemar AS (
        SELECT least(1, 2 * sum(exp(lgamma(m + 1) - lgamma(i + 1) - lgamma(m - i + 1) - m * ln(2)))) AS p_value
        FROM (SELECT fixed + broken AS m, unnest(range(least(fixed, broken) + 1)) AS i FROM compared_total)
    )
    SELECT
        total.n,
        total.fixed,
        total.broken,
        mcnemar.p_value,
        plain.difference,
        plain.low AS difference_low,
        plain.high AS difference_high,
        balanced.difference AS balanced_difference,
        balanced.low AS balanced_difference_low,
        balanced.high AS balanced_difference_high
    FROM compared_total AS total,
        mcnemar,
        paired_difference_of('compared_total') AS plain,
        paired_difference_of('compared_classes') AS balanced
    WHERE CASE WHEN total.n > 0 THEN true
        ELSE error('Runs ''' || a || ''' and ''' || b || ''' have no ' || split || ' image in common.') END;
