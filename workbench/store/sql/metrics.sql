-- part / whole, and NULL where that is undefined.
CREATE MACRO ratio(part, whole) AS part::DOUBLE / nullif(whole, 0);

-- The normal quantile of a two-sided 95 % interval.
CREATE MACRO z95() AS 1.959963984540054::DOUBLE;

-- The lower (side = -1) or upper (side = 1) end of Wilson's 95 % interval.
CREATE MACRO wilson(hits, trials, side) AS
    CASE WHEN trials > 0 THEN
        least(1, greatest(0,
            (hits + z95() ** 2 / 2 + side * z95() * sqrt(hits::DOUBLE * (trials - hits) / trials + z95() ** 2 / 4))
            / (trials + z95() ** 2)
        ))
    END;

-- Confusion counts of the named relation of (run, label, predicted).
CREATE MACRO confusion_of(prediction_relation) AS TABLE
    SELECT p.run, p.label, p.predicted, count(*) AS n
    FROM query_table(prediction_relation) AS p
    GROUP BY p.run, p.label, p.predicted;

-- Per-class metrics of the named relation of counts (run, label, predicted, n).
CREATE MACRO class_metrics_of(count_relation) AS TABLE
    SELECT
        run,
        class,
        support,
        predicted_count,
        correct,
        ratio(correct, predicted_count) AS "precision",
        ratio(correct, support) AS recall,
        ratio(2 * correct, support + predicted_count) AS f1,
        wilson(correct, support, -1) AS recall_low,
        wilson(correct, support, 1) AS recall_high
    FROM (
        SELECT run, class, sum(support)::BIGINT AS support, sum(called)::BIGINT AS predicted_count,
            sum(correct)::BIGINT AS correct
        FROM (
            SELECT run, label AS class, n AS support, 0 AS called, (label = predicted)::INTEGER * n AS correct
            FROM query_table(count_relation)
            UNION ALL
            SELECT run, predicted, 0, n, 0
            FROM query_table(count_relation)
        )
        GROUP BY run, class
    );

-- One row of scores per run of the named relation of counts (run, label, predicted, n).
CREATE MACRO scores_of(count_relation) AS TABLE
    SELECT
        run,
        sum(support)::BIGINT AS n,
        ratio(sum(correct), sum(support)) AS accuracy,
        wilson(sum(correct), sum(support), -1) AS accuracy_low,
        wilson(sum(correct), sum(support), 1) AS accuracy_high,
        avg(recall) AS balanced_accuracy,
        avg(f1) AS macro_f1,
        (min((recall, class)::STRUCT(recall DOUBLE, class VARCHAR)) FILTER (support > 0)).class AS worst_class,
        min(recall) AS worst_recall,
        count(recall) AS classes
    FROM class_metrics_of(count_relation)
    GROUP BY run;

-- Test metrics of every class of every run. An undefined ratio is NULL.
CREATE VIEW class_metrics AS
    SELECT
        c.run AS run,
        c.class AS class,
        coalesce(m.support, 0) AS support,
        c.train_count AS train_count,
        m."precision" AS "precision",
        m.recall AS recall,
        m.f1 AS f1,
        m.recall_low AS recall_low,
        m.recall_high AS recall_high,
        coalesce(m.predicted_count, 0) AS predicted_count,
        coalesce(m.correct, 0) AS correct,
        c.position AS position
    FROM run_classes AS c
    LEFT JOIN class_metrics_of('confusion') AS m ON m.run = c.run AND m.class = c.class;

-- The same on validation or out-of-fold predictions, for the classes that occur in them.
CREATE VIEW validation_class_metrics AS
    SELECT * FROM class_metrics_of('validation_confusion');

-- The scores of every run, sweep cells included. One without labelled test images has n = 0, and no scores.
CREATE VIEW run_scores AS
    SELECT
        r.run AS run,
        r.dataset AS dataset,
        s.* EXCLUDE (run, classes) REPLACE (coalesce(s.n, 0) AS n),
        -- Leaving classes out would flatter a run. Heads on all images all leave out the same: those of one image.
        CASE WHEN v.classes >= s.classes OR (r.encoder IS NOT NULL AND coalesce(r.imbalance, 'none') = 'none')
            THEN v.balanced_accuracy END AS validation_balanced_accuracy,
        r.revision <> d.revision AS stale,
        r.kind AS kind,
        r.model AS model,
        r.encoder AS encoder,
        r.imbalance AS imbalance,
        r.remedy AS remedy,
        r.seed AS seed,
        r.revision AS revision
    FROM runs AS r
    JOIN datasets AS d ON d.dataset = r.dataset
    LEFT JOIN scores_of('confusion') AS s ON s.run = r.run
    LEFT JOIN scores_of('validation_confusion') AS v ON v.run = r.run;

-- The scores of every run but the sweep cells.
CREATE VIEW leaderboard AS
    SELECT * FROM run_scores
    WHERE kind <> 'sweep'
    ORDER BY dataset, stale, balanced_accuracy DESC, run;

-- Class pairs by their test errors in both directions.
CREATE VIEW hardest_pairs AS
    SELECT
        run AS run,
        least(label, predicted) AS class_a,
        greatest(label, predicted) AS class_b,
        sum(n)::BIGINT AS errors,
        sum((label < predicted)::INTEGER * n)::BIGINT AS a_called_b,
        sum((label > predicted)::INTEGER * n)::BIGINT AS b_called_a
    FROM confusion
    WHERE label <> predicted
    GROUP BY run, class_a, class_b
    ORDER BY run, errors DESC, class_a, class_b;

-- Each class's share of the training images, the test labels and the predictions.
CREATE VIEW class_shares AS
    SELECT
        run AS run,
        class AS class,
        ratio(train_count, sum(train_count) OVER (PARTITION BY run)) AS train_share,
        ratio(support, sum(support) OVER (PARTITION BY run)) AS true_share,
        ratio(predicted_count, sum(predicted_count) OVER (PARTITION BY run)) AS predicted_share
    FROM class_metrics;

-- Images per class and split.
CREATE VIEW class_counts AS
    SELECT dataset AS dataset, label AS class, split AS split, count(*) AS n
    FROM images
    GROUP BY dataset, label, split;
