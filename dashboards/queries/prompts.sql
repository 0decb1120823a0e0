-- name: sets
SELECT encoder, template_set, templates, words, classes, exhaustive, content_hash
FROM template_sets JOIN datasets USING (dataset, revision)
WHERE dataset = $dataset
ORDER BY encoder, template_set <> 'clip7', template_set;

-- name: alone
SELECT template, balanced_accuracy FROM template_accuracy
WHERE dataset = $dataset AND encoder = $encoder AND template_set = $template_set AND split = 'train'
ORDER BY balanced_accuracy DESC, template;

-- name: together
SELECT train_balanced_accuracy FROM ensemble_scores
WHERE dataset = $dataset AND encoder = $encoder AND template_set = $template_set
ORDER BY size DESC
LIMIT 1;

-- name: most_sensitive
SELECT class, min(ratio(correct, support)) AS low, max(ratio(correct, support)) AS high FROM template_scores
WHERE dataset = $dataset AND encoder = $encoder AND template_set = $template_set AND split = 'train' AND support > 0
GROUP BY class
ORDER BY high - low DESC, class
LIMIT 1;

-- name: heatmap
-- The worst classes have a column each, and the rest share one. Training images rank the templates, whichever are shown.
WITH scores AS (
    SELECT template, class, ratio(correct, support) AS recall, avg(recall) OVER (PARTITION BY class) AS usual
    FROM template_scores
    WHERE dataset = $dataset AND encoder = $encoder AND template_set = $template_set AND split = $split AND support > 0
),
ranked AS (
    SELECT scores.*, dense_rank() OVER (ORDER BY usual, class) AS turn, balanced_accuracy AS overall
    FROM scores JOIN template_accuracy AS t USING (template)
    WHERE dataset = $dataset AND encoder = $encoder AND template_set = $template_set AND t.split = 'train'
)
SELECT
    template,
    CASE WHEN turn <= $room THEN class ELSE '(other classes)' END AS class,
    avg(recall) AS recall,
    avg(recall - usual) AS gain,
    min(turn) AS column_place,
    dense_rank() OVER (ORDER BY round(min(overall), 9) DESC, template) AS place
FROM ranked
GROUP BY 1, 2
ORDER BY place, column_place;

-- name: sizes
SELECT size, ensembles, accuracy, accuracy_min, accuracy_max FROM ensemble_sizes
WHERE dataset = $dataset AND encoder = $encoder AND template_set = $template_set
ORDER BY size;

-- name: contributions
SELECT
    row_number() OVER (ORDER BY contribution DESC, template) AS place,
    template,
    contribution,
    contribution - avg(contribution) OVER () AS above_mean
FROM template_contributions
WHERE dataset = $dataset AND encoder = $encoder AND template_set = $template_set
ORDER BY place;

-- name: learned_runs
SELECT run FROM runs
WHERE dataset = $dataset AND encoder = $encoder AND run_id IN (SELECT run_id FROM prompt_drift)
ORDER BY run;

-- name: drift
SELECT row_number() OVER (ORDER BY cosine, position) AS place, class, cosine, train_count
FROM prompt_drift JOIN run_classes USING (run, position)
WHERE run = $run
ORDER BY place;
