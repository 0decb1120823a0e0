-- name: templates
SELECT template, accuracy, balanced_accuracy, worst_class, worst_recall, contribution
FROM template_accuracy
JOIN template_contributions USING (dataset, encoder, template_set, template)
WHERE dataset = $dataset AND encoder = $encoder AND template_set = $template_set AND split = 'test'
ORDER BY contribution DESC;

-- name: sizes
SELECT * EXCLUDE (dataset, encoder, template_set) FROM ensemble_sizes
WHERE dataset = $dataset AND encoder = $encoder AND template_set = $template_set
ORDER BY size;

-- name: greedy
SELECT step, template, chosen, train_balanced_accuracy, accuracy AS test_accuracy FROM greedy_ensembles
WHERE dataset = $dataset AND encoder = $encoder AND template_set = $template_set
ORDER BY step;
