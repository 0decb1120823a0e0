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

-- One row of scores per run of the named relation of counts (run, label, predicted, n). Balanced accuracy has Wilson's
-- interval for the effective number of images, with a continuity correction. It reaches at least as far as any one
-- class's own interval can move the mean.
CREATE MACRO scores_of(count_relation) AS TABLE
    SELECT
        * EXCLUDE (effective_n, continuity, reach_down, reach_up),
        least(
            wilson(greatest(0, balanced_accuracy - continuity) * effective_n, effective_n, -1),
            balanced_accuracy - reach_down
        ) AS balanced_accuracy_low,
        greatest(
            wilson(least(1, balanced_accuracy + continuity) * effective_n, effective_n, 1),
            balanced_accuracy + reach_up
        ) AS balanced_accuracy_high
    FROM (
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
            count(recall) AS classes,
            -- Kish's number or, if that is less, b (1 - b) / variance. A class's own images show (support - 1) / support
            -- of its variance. The rest is taken from b, so that a class of one image counts too.
            count(recall) / greatest(
                avg(ratio(1, support)),
                ratio(avg(recall * (1 - recall) / support), avg(recall) * (1 - avg(recall))) + avg(ratio(1, support ** 2))
            ) AS effective_n,
            -- Half of what one image of the smallest class moves, and at most what one of the average class does.
            least(max(ratio(1, support)) / 2, avg(ratio(1, support))) / count(recall) AS continuity,
            max(recall - recall_low) / count(recall) AS reach_down,
            max(recall_high - recall) / count(recall) AS reach_up
        FROM class_metrics_of(count_relation)
        GROUP BY run
    );

-- Every class of every run, with its metrics in the named relation of counts.
CREATE MACRO run_classes_with(count_relation) AS TABLE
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
    LEFT JOIN class_metrics_of(count_relation) AS m ON m.run = c.run AND m.class = c.class;

-- Test metrics of every class of every run. An undefined ratio is NULL.
CREATE VIEW class_metrics AS
    SELECT * FROM run_classes_with('confusion');

-- The same on all labelled images, for the runs that are cross-validated.
CREATE VIEW all_class_metrics AS
    SELECT * FROM run_classes_with('all_confusion') WHERE run IN (SELECT run FROM all_confusion);

-- The same on validation or out-of-fold predictions, for the classes that occur in them.
CREATE VIEW validation_class_metrics AS
    SELECT * FROM class_metrics_of('validation_confusion');

-- The test scores of every run, sweep cells included. One without labelled test images has n = 0, and no scores.
-- The columns that start with all_ are on all labelled images, and NULL unless the run is cross-validated.
CREATE VIEW run_scores AS
    SELECT
        r.run AS run,
        r.dataset AS dataset,
        s.* EXCLUDE (run, classes, balanced_accuracy_low, balanced_accuracy_high) REPLACE (coalesce(s.n, 0) AS n),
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
        r.revision AS revision,
        s.balanced_accuracy_low AS balanced_accuracy_low,
        s.balanced_accuracy_high AS balanced_accuracy_high,
        a.n AS all_n,
        a.accuracy AS all_accuracy,
        a.accuracy_low AS all_accuracy_low,
        a.accuracy_high AS all_accuracy_high,
        a.balanced_accuracy AS all_balanced_accuracy,
        a.balanced_accuracy_low AS all_balanced_accuracy_low,
        a.balanced_accuracy_high AS all_balanced_accuracy_high,
        a.macro_f1 AS all_macro_f1,
        a.worst_class AS all_worst_class,
        a.worst_recall AS all_worst_recall,
        coalesce(json_extract_string(r.config, '$.refit') = 'true', false) AS refit,
        r.model = 'best' AND r.run = r.dataset || '/best' AND r.revision = d.revision AS recommended
    FROM runs AS r
    JOIN datasets AS d ON d.dataset = r.dataset
    LEFT JOIN scores_of('confusion') AS s ON s.run = r.run
    LEFT JOIN scores_of('validation_confusion') AS v ON v.run = r.run
    LEFT JOIN scores_of('all_confusion') AS a ON a.run = r.run;

-- The scores of every run but the sweep cells.
CREATE VIEW leaderboard AS
    SELECT * FROM run_scores
    WHERE kind <> 'sweep'
    ORDER BY dataset, stale, balanced_accuracy DESC, run;

-- The scores that reports lead with: on the split 'all' where a run is cross-validated, and else on 'test'.
CREATE VIEW leading_scores AS
    SELECT
        run AS run,
        dataset AS dataset,
        CASE WHEN all_n IS NULL THEN 'test' ELSE 'all' END AS split,
        coalesce(all_n, n) AS n,
        coalesce(all_accuracy, accuracy) AS accuracy,
        coalesce(all_accuracy_low, accuracy_low) AS accuracy_low,
        coalesce(all_accuracy_high, accuracy_high) AS accuracy_high,
        coalesce(all_balanced_accuracy, balanced_accuracy) AS balanced_accuracy,
        coalesce(all_balanced_accuracy_low, balanced_accuracy_low) AS balanced_accuracy_low,
        coalesce(all_balanced_accuracy_high, balanced_accuracy_high) AS balanced_accuracy_high,
        coalesce(all_macro_f1, macro_f1) AS macro_f1,
        coalesce(all_worst_class, worst_class) AS worst_class,
        coalesce(all_worst_recall, worst_recall) AS worst_recall,
        n AS test_n,
        balanced_accuracy AS test_balanced_accuracy,
        validation_balanced_accuracy AS validation_balanced_accuracy,
        stale AS stale,
        kind AS kind,
        model AS model,
        encoder AS encoder,
        imbalance AS imbalance,
        remedy AS remedy,
        seed AS seed,
        revision AS revision,
        refit AS refit,
        recommended AS recommended
    FROM run_scores;

-- Class pairs by their errors in both directions, from the named relation of counts.
CREATE MACRO hardest_pairs_of(count_relation) AS TABLE
    SELECT
        run AS run,
        least(label, predicted) AS class_a,
        greatest(label, predicted) AS class_b,
        sum(n)::BIGINT AS errors,
        sum((label < predicted)::INTEGER * n)::BIGINT AS a_called_b,
        sum((label > predicted)::INTEGER * n)::BIGINT AS b_called_a
    FROM query_table(count_relation)
    WHERE label <> predicted
    GROUP BY run, class_a, class_b;

-- Class pairs by their test errors in both directions.
CREATE VIEW hardest_pairs AS
    SELECT * FROM hardest_pairs_of('confusion')
    ORDER BY run, errors DESC, class_a, class_b;

-- Each class's share of the training images, the labels and the predictions, from a relation like class_metrics.
CREATE MACRO class_shares_of(metric_relation) AS TABLE
    SELECT
        run AS run,
        class AS class,
        ratio(train_count, sum(train_count) OVER (PARTITION BY run)) AS train_share,
        ratio(support, sum(support) OVER (PARTITION BY run)) AS true_share,
        ratio(predicted_count, sum(predicted_count) OVER (PARTITION BY run)) AS predicted_share
    FROM query_table(metric_relation);

-- Each class's share of the training images, the test labels and the predictions.
CREATE VIEW class_shares AS
    SELECT * FROM class_shares_of('class_metrics');

-- Images per class and split.
CREATE VIEW class_counts AS
    SELECT dataset AS dataset, label AS class, split AS split, count(*) AS n
    FROM images
    GROUP BY dataset, label, split;
