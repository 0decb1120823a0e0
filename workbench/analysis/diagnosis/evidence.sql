-- Per class of $run on $split: its errors, what prior correction changes, the class that takes most of its images
-- after that (rival), the class that most of its false alarms come from (source), and its counts on test and validation.
WITH before AS MATERIALIZED (SELECT run, image_id, label, predicted FROM predictions_of($run, split := $split)),
after AS MATERIALIZED (SELECT run, image_id, label, predicted FROM {corrected}),
pairs AS (
    SELECT label, before.predicted AS predicted_a, after.predicted AS predicted_b
    FROM before JOIN after USING (image_id, label)
),
counts AS MATERIALIZED (FROM confusion_of('before')),
corrected_counts AS MATERIALIZED (FROM confusion_of('after')),
rivals AS (
    SELECT label AS class, first(predicted ORDER BY n DESC, predicted) AS rival, max(n) AS confused
    FROM corrected_counts
    WHERE label <> predicted
    GROUP BY label
),
sources AS (
    SELECT predicted AS class, first(label ORDER BY n DESC, label) AS source, max(n) AS taken
    FROM counts
    WHERE label <> predicted
    GROUP BY predicted
),
test_counts AS (FROM confusion WHERE run = $run),
validation_counts AS (FROM validation_confusion WHERE run = $run)
SELECT
    c.class,
    c.train_count,
    c.prior,
    coalesce(m.support, 0) AS support,
    coalesce(m.predicted_count, 0) AS called,
    coalesce(m.correct, 0) AS correct,
    m.recall,
    m.recall_high,
    m."precision",
    wilson(m.correct, m.predicted_count, 1) AS precision_high,
    a.recall AS corrected_recall,
    a."precision" AS corrected_precision,
    coalesce(a.predicted_count - a.correct, 0) AS corrected_false_alarms,
    coalesce(p.fixed, 0) AS fixed,
    coalesce(p.broken, 0) AS broken,
    r.rival,
    coalesce(r.confused, 0) AS confused,
    coalesce(wilson(r.confused, m.support, -1), 0) AS confused_low,
    coalesce(back.n, 0) AS confused_back,
    s.source,
    coalesce(s.taken, 0) AS taken,
    coalesce(t.support, 0) AS test_support,
    coalesce(t.predicted_count, 0) AS test_called,
    coalesce(t.correct, 0) AS test_correct,
    t.recall AS test_recall,
    t.recall_high AS test_recall_high,
    t."precision" AS test_precision,
    coalesce(v.support, 0) AS validation_support,
    coalesce(v.predicted_count, 0) AS validation_called,
    coalesce(v.correct, 0) AS validation_correct,
    v.recall AS validation_recall
FROM (FROM run_classes WHERE run = $run) AS c
LEFT JOIN class_metrics_of('counts') AS m ON m.class = c.class
LEFT JOIN class_metrics_of('corrected_counts') AS a ON a.class = c.class
LEFT JOIN class_changes_of('pairs') AS p ON p.class = c.class
LEFT JOIN rivals AS r ON r.class = c.class
LEFT JOIN corrected_counts AS back ON back.label = r.rival AND back.predicted = c.class
LEFT JOIN sources AS s ON s.class = c.class
LEFT JOIN class_metrics_of('test_counts') AS t ON t.class = c.class
LEFT JOIN class_metrics_of('validation_counts') AS v ON v.class = c.class
ORDER BY c.position
