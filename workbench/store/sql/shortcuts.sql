-- The runs that have been searched for shortcuts, and among how many `keys`. `inputs` stands for what the search saw.
CREATE TABLE shortcut_searches (
    run VARCHAR NOT NULL,
    keys INTEGER NOT NULL,
    inputs VARCHAR NOT NULL,
    run_id INTEGER NOT NULL
);

-- The metadata columns and properties that predict the label. `shortcuts` says what the columns mean.
CREATE TABLE shortcut_keys (
    run VARCHAR NOT NULL,
    key VARCHAR NOT NULL,
    source VARCHAR NOT NULL,
    verdict VARCHAR NOT NULL,
    key_accuracy DOUBLE NOT NULL,
    chance DOUBLE NOT NULL,
    p_value DOUBLE,
    run_id INTEGER NOT NULL
);

-- Each pair of class and value of those keys: its `images` to learn from, the `n` that the run was scored on, and how many
-- of those it got `correct`. A pair `agrees` if it is commoner than chance, and NULL says that the class has no tie to the
-- key. A NULL `value` stands for none.
CREATE TABLE shortcut_pairs (
    run VARCHAR NOT NULL,
    key VARCHAR NOT NULL,
    class VARCHAR NOT NULL,
    value VARCHAR,
    agrees BOOLEAN,
    images BIGINT NOT NULL,
    n BIGINT NOT NULL,
    correct BIGINT NOT NULL,
    run_id INTEGER NOT NULL
);

-- The rows of `shortcuts`, from named relations like shortcut_keys and shortcut_pairs.
CREATE MACRO shortcuts_of(key_relation, pair_relation) AS TABLE
    -- A class has the same weight on both sides: Mantel and Haenszel's, which is 0 if one side is empty.
    WITH class_sides AS (
        SELECT *, n * (sum(n) OVER both_sides - n) / sum(n) OVER both_sides AS weight
        FROM (
            SELECT run, key, class, agrees, sum(n) AS n, sum(correct) AS correct
            FROM query_table(pair_relation)
            WHERE agrees IS NOT NULL AND n > 0
            GROUP BY run, key, class, agrees
        )
        WINDOW both_sides AS (PARTITION BY run, key, class)
    ),
    key_sides AS (
        SELECT *, wilson(accuracy * effective_n, effective_n, -1) AS low, wilson(accuracy * effective_n, effective_n, 1) AS high
        FROM (
            SELECT run, key, agrees, sum(n)::BIGINT AS n, least(1, sum(weight * correct / n) / sum(weight)) AS accuracy,
                sum(weight) ** 2 / sum(weight ** 2 / n) AS effective_n
            FROM class_sides
            WHERE weight > 0
            GROUP BY run, key, agrees
        )
    ),
    worst_pairs AS (
        SELECT run, key, class, value, n, correct / n AS accuracy
        FROM query_table(pair_relation)
        WHERE n >= 10
        QUALIFY row_number() OVER (PARTITION BY run, key ORDER BY correct / n, class, value) = 1
    )
    SELECT
        k.run AS run,
        row_number() OVER (
            PARTITION BY k.run ORDER BY k.verdict <> 'leans', k.verdict <> 'restates', k.key_accuracy DESC, k.key
        ) AS rank,
        k.key AS key,
        k.source AS source,
        k.verdict AS verdict,
        k.key_accuracy AS key_accuracy,
        k.chance AS chance,
        coalesce(a.n, 0) AS agree_n,
        a.accuracy AS agree_accuracy,
        a.low AS agree_accuracy_low,
        a.high AS agree_accuracy_high,
        coalesce(d.n, 0) AS disagree_n,
        d.accuracy AS disagree_accuracy,
        d.low AS disagree_accuracy_low,
        d.high AS disagree_accuracy_high,
        k.p_value AS p_value,
        w.class AS worst_class,
        w.value AS worst_value,
        w.n AS worst_n,
        w.accuracy AS worst_accuracy
    FROM query_table(key_relation) AS k
    LEFT JOIN (SELECT * FROM key_sides WHERE agrees) AS a ON a.run = k.run AND a.key = k.key
    LEFT JOIN (SELECT * FROM key_sides WHERE NOT agrees) AS d ON d.run = k.run AND d.key = k.key
    LEFT JOIN worst_pairs AS w ON w.run = k.run AND w.key = k.key;

-- Each key that predicts the label, with the balanced accuracy that it reaches alone (`key_accuracy`, against `chance`), the
-- run's accuracy where the two agree and disagree, and its worst pair of class and value with at least 10 images. The
-- `verdict` is leans, unproven or restates, and `p_value` is that of leaning.
CREATE VIEW shortcuts AS
    SELECT * FROM shortcuts_of('shortcut_keys', 'shortcut_pairs')
    ORDER BY run, rank;

-- What a run's head calls each image when it is fitted without the image's `value` of a key, and when it is fitted with
-- other images of that value. Each is NULL where there is no such head, or where it never saw the class.
CREATE TABLE hold_out_predictions (
    run VARCHAR NOT NULL,
    key VARCHAR NOT NULL,
    value VARCHAR NOT NULL,
    image_id VARCHAR NOT NULL,
    label VARCHAR NOT NULL,
    predicted VARCHAR,
    predicted_in_training VARCHAR,
    run_id INTEGER NOT NULL
);

-- The rows of `hold_out_scores`, from a named relation like hold_out_predictions.
CREATE MACRO hold_out_scores_of(prediction_relation) AS TABLE
    -- Each value is scored as if it were a run.
    WITH held_out_counts AS (
        SELECT [p.run, p.key, p.value] AS run, p.label, p.predicted, count(*) AS n
        FROM query_table(prediction_relation) AS p
        WHERE p.predicted IS NOT NULL
        GROUP BY p.run, p.key, p.value, p.label, p.predicted
    ),
    held_out_values AS (
        SELECT
            run,
            key,
            value,
            count(*) FILTER (predicted IS NULL) AS unscored,
            coalesce(list_sort(list(DISTINCT label) FILTER (predicted IS NULL)), []) AS unscored_classes,
            count(*) FILTER (predicted IS NOT NULL AND predicted_in_training IS NOT NULL) AS paired,
            avg((predicted_in_training = label)::INTEGER) FILTER (predicted IS NOT NULL) AS accuracy_in_training,
            count(*) FILTER (predicted = label AND predicted_in_training <> label) AS fixed,
            count(*) FILTER (predicted <> label AND predicted_in_training = label) AS broken
        FROM query_table(prediction_relation)
        GROUP BY run, key, value
    ),
    -- The draw of the training images adds noise too, so the images count as 1 / (1 / scored + 1 / trained on).
    discounted_values AS (
        SELECT *, coalesce(nullif(1 - paired / sum(paired) OVER (PARTITION BY run, key), 0), 1) AS worth
        FROM held_out_values
        WHERE paired > 0
    ),
    held_out_changes AS (
        SELECT v.run, v.key, v.value, d.*, d.p_value * count(*) OVER (PARTITION BY v.run, v.key) < 0.05 AS clear
        FROM discounted_values AS v,
            LATERAL (
                WITH one_value AS (SELECT v.worth * v.paired AS n, v.worth * v.fixed AS fixed, v.worth * v.broken AS broken)
                SELECT * FROM paired_difference_of('one_value')
            ) AS d
    )
    SELECT
        v.run AS run,
        v.key AS key,
        v.value AS value,
        coalesce(s.n, 0) AS n,
        s.accuracy AS accuracy,
        s.accuracy_low AS accuracy_low,
        s.accuracy_high AS accuracy_high,
        s.balanced_accuracy AS balanced_accuracy,
        v.accuracy_in_training AS accuracy_in_training,
        c.difference AS difference,
        c.low AS difference_low,
        c.high AS difference_high,
        coalesce(c.clear, false) AS clear,
        v.unscored AS unscored,
        v.unscored_classes AS unscored_classes
    FROM held_out_values AS v
    LEFT JOIN scores_of('held_out_counts') AS s ON s.run = [v.run, v.key, v.value]
    LEFT JOIN held_out_changes AS c ON c.run = v.run AND c.key = v.key AND c.value = v.value;

-- A head's scores on each value of a key that was left out of its training, beside those when it was in. `clear` says that
-- the difference stands after allowing for the number of values. `unscored` images are of classes that were not left to learn.
CREATE VIEW hold_out_scores AS
    SELECT * FROM hold_out_scores_of('hold_out_predictions')
    ORDER BY run, key, accuracy NULLS LAST, value;
