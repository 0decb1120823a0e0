-- How near each learned class vector of a `prompt` run stays to its text. `position` is that of `run_classes`.
CREATE TABLE prompt_drift (
    run VARCHAR NOT NULL,
    position INTEGER NOT NULL,
    cosine DOUBLE NOT NULL,
    run_id INTEGER NOT NULL
);

-- What an encoder's cosines are multiplied by to give logits, where that is read from its weights. Otherwise it is 100.
CREATE TABLE logit_scales (
    encoder VARCHAR NOT NULL,
    scale DOUBLE NOT NULL
);

-- One row per set of templates that `workbench prompts` analysed.
CREATE TABLE template_sets (
    dataset VARCHAR NOT NULL,
    encoder VARCHAR NOT NULL,
    template_set VARCHAR NOT NULL,
    revision INTEGER NOT NULL,
    templates VARCHAR[] NOT NULL,
    words VARCHAR[] NOT NULL,
    exhaustive BOOLEAN NOT NULL
);

-- Each template alone: its recall of each class, on the training sample and on the test split.
CREATE TABLE template_scores (
    dataset VARCHAR NOT NULL,
    encoder VARCHAR NOT NULL,
    template_set VARCHAR NOT NULL,
    template VARCHAR NOT NULL,
    class VARCHAR NOT NULL,
    split VARCHAR NOT NULL,
    support BIGINT NOT NULL,
    correct BIGINT NOT NULL
);

-- Every subset of a set of templates, or a sample of them.
CREATE TABLE ensemble_scores (
    dataset VARCHAR NOT NULL,
    encoder VARCHAR NOT NULL,
    template_set VARCHAR NOT NULL,
    templates VARCHAR[] NOT NULL,
    size INTEGER NOT NULL,
    train_balanced_accuracy DOUBLE NOT NULL,
    accuracy DOUBLE NOT NULL,
    balanced_accuracy DOUBLE NOT NULL
);

-- Shapley values of balanced accuracy on training images. They add up to the whole set's gain over chance.
CREATE TABLE template_contributions (
    dataset VARCHAR NOT NULL,
    encoder VARCHAR NOT NULL,
    template_set VARCHAR NOT NULL,
    template VARCHAR NOT NULL,
    contribution DOUBLE NOT NULL
);

-- Templates added one at a time by their gain on training images. `chosen` marks those of the best step there.
CREATE TABLE greedy_ensembles (
    dataset VARCHAR NOT NULL,
    encoder VARCHAR NOT NULL,
    template_set VARCHAR NOT NULL,
    step INTEGER NOT NULL,
    template VARCHAR NOT NULL,
    train_balanced_accuracy DOUBLE NOT NULL,
    accuracy DOUBLE NOT NULL,
    balanced_accuracy DOUBLE NOT NULL,
    chosen BOOLEAN NOT NULL
);

-- The sets of templates that were analysed on their data set's current revision. The views below show only those.
CREATE VIEW current_template_sets AS
    SELECT * FROM template_sets SEMI JOIN datasets USING (dataset, revision);

-- Each template alone, over all classes.
CREATE VIEW template_accuracy AS
    SELECT
        dataset AS dataset,
        encoder AS encoder,
        template_set AS template_set,
        template AS template,
        split AS split,
        ratio(sum(correct), sum(support)) AS accuracy,
        avg(ratio(correct, support)) AS balanced_accuracy,
        arg_min(class, ratio(correct, support)) AS worst_class,
        min(ratio(correct, support)) AS worst_recall
    FROM template_scores
    SEMI JOIN current_template_sets USING (dataset, encoder, template_set)
    GROUP BY dataset, encoder, template_set, template, split;

-- Test accuracy against the number of templates.
CREATE VIEW ensemble_sizes AS
    SELECT
        dataset AS dataset,
        encoder AS encoder,
        template_set AS template_set,
        size AS size,
        count(*) AS ensembles,
        avg(accuracy) AS accuracy,
        min(accuracy) AS accuracy_min,
        max(accuracy) AS accuracy_max
    FROM ensemble_scores
    SEMI JOIN current_template_sets USING (dataset, encoder, template_set)
    GROUP BY dataset, encoder, template_set, size
    ORDER BY dataset, encoder, template_set, size;

-- Zero-shot predictions of a list of cached templates. With several wordings cached, it takes the class names as
-- they were last worded, or else the earliest, unless `wording` names one from `prompt_embeddings`. Of 'A+B', it
-- takes the part that reads text.
CREATE MACRO prompt_ensemble(dataset, encoder, templates, split := 'test', wording := NULL) AS TABLE
    WITH ensemble_encoder AS (
        SELECT arg_min(p.encoder, p.position) AS name
        FROM encoder_parts(encoder) AS p
        WHERE p.encoder IN (SELECT t.encoder FROM prompt_embeddings AS t)
    ),
    ensemble_classes AS (
        SELECT unnest(d.classes) AS class, unnest(range(len(d.classes))) AS position
        FROM datasets AS d
        WHERE d.dataset = dataset
    ),
    ensemble_prompts AS (
        SELECT p.wording AS words, p.chunk, p.vector, c.class, c.position
        FROM prompt_embeddings AS p
        JOIN ensemble_classes AS c ON c.class = p.class
        WHERE p.dataset = dataset AND p.encoder = (FROM ensemble_encoder)
            AND list_contains(templates, p.template) AND p.wording = coalesce(wording, p.wording)
    ),
    ensemble_words AS (
        SELECT words FROM (SELECT words, count(*) AS n, min(chunk) AS chunk FROM ensemble_prompts GROUP BY words)
        WHERE n = len(list_distinct(templates)) * (SELECT count(*) FROM ensemble_classes)
        ORDER BY CASE WHEN starts_with(words, 'names-') THEN -chunk ELSE chunk END
        LIMIT 1
    ),
    ensemble_vectors AS (
        SELECT class, position, list(total ORDER BY dimension) AS vector, sqrt(sum(total * total)) AS length
        FROM (
            SELECT class, position, dimension, sum(component)::FLOAT AS total
            FROM (
                SELECT class, position, unnest(vector) AS component, unnest(range(len(vector))) AS dimension
                FROM ensemble_prompts
                WHERE words IN (SELECT words FROM ensemble_words)
            )
            GROUP BY class, position, dimension
        )
        GROUP BY class, position
    ),
    ensemble_head AS (
        SELECT
            CASE WHEN classes IS NOT NULL THEN classes
                ELSE error('Unknown data set, encoder or template: not all of ' || templates::VARCHAR
                    || ' are in prompt_embeddings for ' || dataset || ' and ' || encoder
                    || '. The job "prompts" caches them.') END AS classes,
            weights
        FROM (
            SELECT list(class ORDER BY position) AS classes,
                list({'vector': vector, 'scale': logit_scale / length} ORDER BY position) AS weights
            FROM ensemble_vectors,
                (
                    SELECT coalesce(max(s.scale), 100) AS logit_scale
                    FROM logit_scales AS s
                    WHERE s.encoder = (FROM ensemble_encoder)
                )
        )
    ),
    ensemble_images AS (
        SELECT i.image_id, i.label, e.vector
        FROM images AS i
        LEFT JOIN (SELECT s.* FROM embeddings AS s WHERE s.encoder = (FROM ensemble_encoder) AND NOT s.mirrored) AS e
            ON e.image_hash = i.image_hash
        WHERE i.dataset = dataset AND i.label IS NOT NULL AND CASE
            WHEN split IN ('train', 'validation', 'test', 'all') THEN split IN (i.split, 'all')
            ELSE error('split must be ''train'', ''validation'', ''test'' or ''all''') END
    ),
    ensemble_logits AS (
        SELECT
            'prompt_ensemble' AS run,
            i.image_id,
            i.label,
            h.classes,
            CASE WHEN i.image_id IS NULL THEN error(dataset || ' has no labelled ' || split || ' images.')
                WHEN i.vector IS NULL
                THEN error('Some images of ' || dataset || ' have no ' || encoder || ' vector. Embed them first.')
                ELSE list_transform(h.weights, lambda w: (w.scale * list_inner_product(w.vector, i.vector))::FLOAT)
            END AS logits
        FROM ensemble_head AS h
        LEFT JOIN ensemble_images AS i ON true
        WHERE len(h.classes) > 0
    )
    SELECT * FROM decisions_of('ensemble_logits');
