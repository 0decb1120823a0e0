-- The diagnosis of every class of a run: a row per cause (prior, few images, features or unclear) if the class is
-- weak, and one row without a cause if it isn't. `split` names the predictions that it rests on.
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

-- Prior-corrected validation recall of a linear head when the weak classes keep a fraction of their images.
CREATE TABLE learning_curves (
    run VARCHAR NOT NULL,
    class VARCHAR NOT NULL,
    fraction DOUBLE NOT NULL,
    seed INTEGER NOT NULL,
    train_count DOUBLE NOT NULL,
    recall DOUBLE NOT NULL,
    run_id INTEGER NOT NULL
);

-- Why each weak class is weak.
CREATE VIEW diagnoses AS
    SELECT * EXCLUDE (run_id) FROM class_diagnoses
    WHERE cause IS NOT NULL
    ORDER BY run, recall NULLS FIRST, class;
