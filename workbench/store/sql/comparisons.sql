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
            x.image_id IS NOT NULL AND y.image_id IS NOT NULL AS in_both,
            -- A window, since a join on the result would otherwise filter one side first, and the sides would differ.
            bool_and(x.image_id IS NOT NULL AND y.image_id IS NOT NULL) OVER () AS all_in_both
        FROM predictions_of(a, split := split) AS x
        FULL JOIN predictions_of(b, split := split) AS y ON x.image_id = y.image_id AND x.label = y.label
    ), (
        SELECT count(DISTINCT r.test_images_hash) = 1 AS same_images, count(DISTINCT r.dataset) = 1 AS same_dataset
        FROM runs AS r
        WHERE r.run_id = run_id_of(a) OR r.run_id = run_id_of(b)
    )
    WHERE CASE
        WHEN all_in_both AND same_images THEN true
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

-- The named relation of (n, fixed, broken) as one row, in which each of its rows counts equally. That weighs an image by
-- 1 / n, and weighted images tell as much as fewer plain ones: Kish's effective number, of all images or of those that
-- changed, whichever is less. Rows of equal size just add up.
CREATE MACRO effective_changes_of(strata_relation) AS TABLE
    SELECT size AS n, size * fixed_share AS fixed, size * broken_share AS broken
    FROM (
        SELECT
            avg(fixed / n) AS fixed_share,
            avg(broken / n) AS broken_share,
            count(*) / greatest(avg(1 / n), ratio(sum((fixed + broken) / n ** 2), sum((fixed + broken) / n))) AS size
        FROM query_table(strata_relation)
    );

-- The mean gain over the rows of the named relation of (n, fixed, broken), with the exact McNemar test and Bonett and
-- Price's 95 % interval. The interval excludes 0 exactly when p_value is under 0.05.
CREATE MACRO paired_difference_of(strata_relation) AS TABLE
    WITH effective_changes AS (SELECT * FROM effective_changes_of(strata_relation)),
    -- Twice the binomial tail, as a series that also holds for counts that aren't whole. Later terms are below rounding.
    mcnemar AS (
        SELECT least(1, sum(exp(lgamma(i + less + 1) - lgamma(i + 1) - lgamma(less + 1) - (i + less) * ln(2)))) AS p_value
        FROM (
            SELECT
                least(fixed, broken) AS less,
                greatest(fixed, broken) + unnest(range(60 + (15 * sqrt(fixed + broken))::BIGINT)) AS i
            FROM effective_changes
        )
    ),
    -- One imagined image of either kind keeps few images from looking certain.
    bonett_price AS (
        SELECT
            (fixed - broken) / (n + 2) AS centre,
            z95() * sqrt(fixed + broken + 2 - (fixed - broken) ** 2 / (n + 2)) / (n + 2) AS reach
        FROM effective_changes
    )
    -- That interval is a little bolder than the exact test. Where the test can't rule 0 out, it takes 0 in.
    SELECT
        (SELECT avg((s.fixed - s.broken) / s.n) FROM query_table(strata_relation) AS s) AS difference,
        greatest(-1, least(centre - reach, CASE WHEN p_value < 0.05 THEN 1 ELSE -0.5 / n END)) AS low,
        least(1, greatest(centre + reach, CASE WHEN p_value < 0.05 THEN -1 ELSE 0.5 / n END)) AS high,
        p_value
    FROM effective_changes, mcnemar, bonett_price;

-- Per class, the images that run b fixes and breaks against run a.
CREATE MACRO compare_classes(a, b, split := 'test', shared := false) AS TABLE
    WITH compared_pairs AS (SELECT * FROM paired(a, b, split := split, shared := shared))
    SELECT * FROM class_changes_of('compared_pairs')
    ORDER BY difference, class;

-- The row of `compare`, from the named relation of (support, fixed, broken) for each class. On the split 'all', folds
-- share most of their training images, so their errors vary together. The balanced columns, on which verdicts rest, then
-- take the variance to be 1 + test / training = 1.25 times as large, by counting each image as 0.8.
CREATE MACRO comparison_of(class_relation, split := 'test') AS TABLE
    WITH compared_total AS (
        SELECT sum(support)::BIGINT AS n, sum(fixed)::BIGINT AS fixed, sum(broken)::BIGINT AS broken
        FROM query_table(class_relation)
    ),
    compared_strata AS (
        SELECT worth * support AS n, worth * fixed AS fixed, worth * broken AS broken
        FROM query_table(class_relation), (SELECT (CASE WHEN split = 'all' THEN 0.8 ELSE 1 END)::DOUBLE AS worth)
    )
    SELECT
        total.n,
        total.fixed,
        total.broken,
        plain.p_value,
        plain.difference,
        plain.low AS difference_low,
        plain.high AS difference_high,
        balanced.difference AS balanced_difference,
        balanced.low AS balanced_difference_low,
        balanced.high AS balanced_difference_high,
        balanced.p_value AS balanced_p_value
    FROM compared_total AS total,
        paired_difference_of('compared_total') AS plain,
        paired_difference_of('compared_strata') AS balanced;

-- Paired comparison, b minus a: accuracy and balanced accuracy, each with its own p-value and 95 % interval.
CREATE MACRO compare(a, b, split := 'test', shared := false) AS TABLE
    WITH compared_classes AS MATERIALIZED (SELECT * FROM compare_classes(a, b, split := split, shared := shared))
    SELECT * FROM comparison_of('compared_classes', split := split) AS compared
    WHERE CASE WHEN compared.n > 0 THEN true
        ELSE error('Runs ''' || a || ''' and ''' || b || ''' have no ' || split || ' image in common.') END;
