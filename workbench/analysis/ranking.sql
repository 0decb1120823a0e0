-- name: classes
-- Ranking sorts every image once for each class, so with many classes it takes those with the lowest F1.
WITH scored AS (SELECT * FROM predictions_of($run, split := leading_split($run))),
counted AS (SELECT * FROM confusion_of('scored')),
weakest AS MATERIALIZED (
    SELECT class, support FROM class_metrics_of('counted') WHERE support > 0 ORDER BY f1, class LIMIT $most
)
SELECT class, support, auroc, average_precision
FROM ranking_metrics($run, split := leading_split($run), classes := (SELECT list(class) FROM weakest))
JOIN weakest USING (class)
WHERE average_precision IS NOT NULL
ORDER BY average_precision, class;

-- name: curves
-- The best precision at each recall, in steps of half a point, and where the run's `own` decisions lie.
WITH scored AS (SELECT * FROM predictions_of($run, split := leading_split($run))),
counted AS (SELECT * FROM confusion_of('scored'))
SELECT class, arg_max(threshold, "precision") AS threshold, max("precision") AS "precision",
    arg_max(recall, "precision") AS recall, false AS own
FROM precision_recall_curves($run, split := leading_split($run), classes := $classes)
WHERE recall > 0
GROUP BY class, floor(200 * recall)
UNION ALL
SELECT class, NULL, "precision", recall, true
FROM class_metrics_of('counted')
WHERE list_contains($classes, class) AND "precision" IS NOT NULL
ORDER BY class, own, recall;

-- name: operating_point
SELECT * FROM operating_points WHERE run = $run;
