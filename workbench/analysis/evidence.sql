-- Per class of $run on $split: what prior correction changes, and the class that takes most of its images after it.
WITH before AS (SELECT run, image_id, label, predicted FROM predictions_of($run, split := $split)),
after AS MATERIALIZED (SELECT run, image_id, label, predicted FROM {corrected}),
pairs AS (
    SELECT label, before.predicted AS predicted_a, after.predicted AS predicted_b
    FROM before JOIN after USING (image_id, label)
),
rivals AS (
    SELECT label AS class, first(predicted ORDER BY n DESC, predicted) AS rival, max(n) AS confused
    FROM confusion_of('after')
    WHERE label <> predicted
    GROUP BY label
)
SELECT
    class,
    support,
    fixed,
    broken,
    recall_a AS recall,
    wilson(round(recall_a * support), support, 1) AS recall_high,
    recall_b AS corrected_recall,
    rival,
    coalesce(rivals.confused, 0) AS confused,
    wilson(coalesce(rivals.confused, 0), support, -1) AS confused_low
FROM class_changes_of('pairs')
LEFT JOIN rivals USING (class)
ORDER BY recall, class
