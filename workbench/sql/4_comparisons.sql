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
            || 'Fit the older one again or, within one data set, ask for the images that they share '
            || '(--shared, or shared := true).')
    END;

-- Per class, the images that b fixes and breaks against a, and the recall of both.
CREATE MACRO compare_classes(a, b, split := 'test', shared := false) AS TABLE
    SELECT
        label AS class,
        count(*) AS support,
        count(*) FILTER (predicted_b = label AND predicted_a <> label) AS fixed,
        count(*) FILTER (predicted_a = label AND predicted_b <> label) AS broken,
        avg((predicted_a = label)::INTEGER) AS recall_a,
        avg((predicted_b = label)::INTEGER) AS recall_b,
        recall_b - recall_a AS difference
    FROM paired(a, b, split := split, shared := shared)
    GROUP BY label
    ORDER BY difference, class;

-- Paired comparison, b minus a: exact McNemar test and Bonett-Price 95 % intervals.
CREATE MACRO compare(a, b, split := 'test', shared := false) AS TABLE
    WITH by_class AS MATERIALIZED (
        SELECT support AS n, fixed, broken FROM compare_classes(a, b, split := split, shared := shared)
    ),
    total AS (
        SELECT sum(n)::BIGINT AS n, sum(fixed)::BIGINT AS fixed, sum(broken)::BIGINT AS broken FROM by_class
    ),
    -- The plain difference is one stratum and the balanced one has a stratum per class. Each interval adds one
    -- imagined image to either kind of disagreement, spread over its strata, so few images never look certain.
    strata AS (
        SELECT false AS balanced, n, fixed, broken, 1.0::DOUBLE AS imagined FROM total
        UNION ALL
        SELECT true, n, fixed, broken, 1 / count(*) OVER () FROM by_class
    ),
    estimates AS (
        SELECT
            balanced,
            avg((fixed - broken) / n) AS difference,
            avg(gain) AS centre,
            z95() * sqrt(sum(greatest(0, (fixed + broken + 2 * imagined) / size - gain ** 2) / size)) / count(*) AS reach
        FROM (SELECT *, n + 2 * imagined AS size, (fixed - broken) / size AS gain FROM strata)
        GROUP BY balanced
    ),
    mcnemar AS (
        SELECT least(1, 2 * sum(exp(lgamma(m + 1) - lgamma(i + 1) - lgamma(m - i + 1) - m * ln(2)))) AS p_value
        FROM (SELECT fixed + broken AS m, unnest(range(least(fixed, broken) + 1)) AS i FROM total)
    )
    SELECT
        CASE WHEN total.n > 0 THEN total.n
            ELSE error('Runs ''' || a || ''' and ''' || b || ''' have no ' || split || ' image in common.') END AS n,
        total.fixed,
        total.broken,
        mcnemar.p_value,
        plain.difference,
        greatest(-1, plain.centre - plain.reach) AS difference_low,
        least(1, plain.centre + plain.reach) AS difference_high,
        even.difference AS balanced_difference,
        greatest(-1, even.centre - even.reach) AS balanced_difference_low,
        least(1, even.centre + even.reach) AS balanced_difference_high
    FROM total
    CROSS JOIN mcnemar
    LEFT JOIN estimates AS plain ON NOT plain.balanced
    LEFT JOIN estimates AS even ON even.balanced;
