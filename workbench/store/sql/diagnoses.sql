-- The diagnosis of every class of a run: a row per cause (prior, few images, features, labels, shift or unclear) if the
-- class is weak, and one row without a cause if it isn't. `split` names the predictions that it rests on.
CREATE TABLE class_diagnoses (
    run VARCHAR NOT NULL,
    class VARCHAR NOT NULL,
    cause VARCHAR,
    explanation VARCHAR,
    split VARCHAR NOT NULL,
    support BIGINT NOT NULL,
    recall DOUBLE,
    corrected_recall DOUBLE,
    confused_with VARCHAR,
    run_id INTEGER NOT NULL
);

-- For each row of `class_diagnoses`: how likely the cause is, and the next step. `job` is a method and `options` its
-- options as JSON, which `flags` spells for a shell. `version` is that of the diagnosis's method.
CREATE TABLE diagnosis_details (
    run VARCHAR NOT NULL,
    class VARCHAR NOT NULL,
    cause VARCHAR,
    rank INTEGER,
    certainty VARCHAR,
    weakness VARCHAR,
    "precision" DOUBLE,
    test_recall DOUBLE,
    next_step VARCHAR,
    job VARCHAR,
    options VARCHAR,
    flags VARCHAR,
    version INTEGER NOT NULL,
    run_id INTEGER NOT NULL
);

-- Cross-validated recall of a linear discriminant with equal class shares, when the weak classes keep a fraction of their images.
CREATE TABLE learning_curves (
    run VARCHAR NOT NULL,
    class VARCHAR NOT NULL,
    fraction DOUBLE NOT NULL,
    seed INTEGER NOT NULL,
    train_count DOUBLE NOT NULL,
    recall DOUBLE NOT NULL,
    run_id INTEGER NOT NULL
);

-- Why each weak class is weak, and what to do. The worst class comes first, and in each class its likeliest cause.
CREATE VIEW diagnoses AS
    SELECT
        c.* EXCLUDE (run_id),
        row_number() OVER (PARTITION BY c.run_id, c.class ORDER BY d.rank, c.cause DESC) AS rank,
        d.certainty AS certainty,
        d.weakness AS weakness,
        d."precision" AS "precision",
        d.test_recall AS test_recall,
        d.next_step AS next_step,
        'workbench ' || d.job || CASE WHEN starts_with(d.word, '-') OR starts_with(d.word, '''-')
            THEN d.flags || ' -- ' || d.word ELSE ' ' || d.word || d.flags END AS command,
        d.job AS job,
        d.options AS options,
        r.dataset AS dataset
    FROM class_diagnoses AS c
    JOIN runs AS r ON r.run_id = c.run_id
    LEFT JOIN (
        -- A run's name changes when a newer run takes it, so the command is put together here.
        SELECT *, CASE WHEN regexp_full_match(subject, '[\w@%+=:,./-]+') THEN subject
            ELSE '''' || replace(subject, '''', '''"''"''') || '''' END AS word
        FROM (
            SELECT s.*, CASE WHEN s.job IN ('fit', 'audit', 'embed') THEN o.dataset ELSE o.run END AS subject
            FROM diagnosis_details AS s
            JOIN runs AS o ON o.run_id = s.run_id
        )
    ) AS d ON d.run_id = c.run_id AND d.class = c.class AND d.cause = c.cause
    WHERE c.cause IS NOT NULL
    ORDER BY
        c.run,
        CASE WHEN c.recall IS NOT NULL THEN least(
            c.recall, d."precision", CASE WHEN d.weakness = 'test recall' THEN d.test_recall END
        ) END NULLS FIRST,
        c.class,
        rank;
