-- One row per model that was scored. `config` is JSON text.
CREATE TABLE runs (
    run VARCHAR NOT NULL,
    dataset VARCHAR NOT NULL,
    revision INTEGER NOT NULL,
    kind VARCHAR NOT NULL,
    model VARCHAR NOT NULL,
    encoder VARCHAR,
    imbalance VARCHAR,
    remedy VARCHAR,
    seed BIGINT,
    config VARCHAR NOT NULL,
    seconds DOUBLE NOT NULL,
    created_at TIMESTAMP NOT NULL,
    named_by_user BOOLEAN NOT NULL,
    settings_hash VARCHAR NOT NULL,
    test_images_hash VARCHAR NOT NULL,
    weights_file VARCHAR,
    run_id INTEGER NOT NULL,
    weights_hash VARCHAR
);

-- A run's classes. `position` indexes `logits` from 1, and `prior` is the share that the logits assume.
CREATE TABLE run_classes (
    run VARCHAR NOT NULL,
    class VARCHAR NOT NULL,
    position INTEGER NOT NULL,
    train_count BIGINT,
    prior DOUBLE,
    run_id INTEGER NOT NULL
);

-- Each run's prediction for each labelled test image.
CREATE TABLE predictions (
    run VARCHAR NOT NULL,
    image_id VARCHAR NOT NULL,
    label VARCHAR NOT NULL,
    predicted VARCHAR NOT NULL,
    confidence FLOAT,
    logits FLOAT[] USING COMPRESSION uncompressed,
    run_id INTEGER NOT NULL
);

-- Each run's held-out or out-of-fold predictions, on which choices are made.
CREATE TABLE validation_predictions (
    run VARCHAR NOT NULL,
    image_id VARCHAR NOT NULL,
    label VARCHAR NOT NULL,
    predicted VARCHAR NOT NULL,
    confidence FLOAT,
    logits FLOAT[] USING COMPRESSION uncompressed,
    run_id INTEGER NOT NULL
);

-- A cross-validated run's prediction for each labelled image outside the test split, from a head that was chosen and
-- trained without the image's `fold`. The test split is fold 0, and stays in `predictions`.
CREATE TABLE fold_predictions (
    run VARCHAR NOT NULL,
    image_id VARCHAR NOT NULL,
    label VARCHAR NOT NULL,
    predicted VARCHAR NOT NULL,
    confidence FLOAT,
    logits FLOAT[] USING COMPRESSION uncompressed,
    fold INTEGER NOT NULL,
    run_id INTEGER NOT NULL
);

-- What `validation_predictions` is to the test split, for each other fold: logits that owe nothing to that fold.
CREATE TABLE fold_validation_predictions (
    run VARCHAR NOT NULL,
    image_id VARCHAR NOT NULL,
    label VARCHAR NOT NULL,
    logits FLOAT[] USING COMPRESSION uncompressed,
    fold INTEGER NOT NULL,
    run_id INTEGER NOT NULL
);

-- What a run calls each unlabelled image of a data set that has no labelled test images to score it on.
CREATE TABLE unlabelled_predictions (
    run VARCHAR NOT NULL,
    image_id VARCHAR NOT NULL,
    predicted VARCHAR NOT NULL,
    confidence FLOAT,
    logits FLOAT[] USING COMPRESSION uncompressed,
    run_id INTEGER NOT NULL
);

-- The counts of `predictions`. Empty cells have no row.
CREATE TABLE confusion (
    run VARCHAR NOT NULL,
    label VARCHAR NOT NULL,
    predicted VARCHAR NOT NULL,
    n BIGINT NOT NULL,
    run_id INTEGER NOT NULL
);

-- The counts of `validation_predictions`.
CREATE TABLE validation_confusion (
    run VARCHAR NOT NULL,
    label VARCHAR NOT NULL,
    predicted VARCHAR NOT NULL,
    n BIGINT NOT NULL,
    run_id INTEGER NOT NULL
);

-- The counts of a cross-validated run's `predictions` and `fold_predictions` together. Other runs have no rows.
CREATE TABLE all_confusion (
    run VARCHAR NOT NULL,
    label VARCHAR NOT NULL,
    predicted VARCHAR NOT NULL,
    n BIGINT NOT NULL,
    run_id INTEGER NOT NULL
);

-- The training curve of each run that trains in epochs, counted from 1.
CREATE TABLE epochs (
    run VARCHAR NOT NULL,
    epoch INTEGER NOT NULL,
    learning_rate DOUBLE,
    train_loss DOUBLE,
    train_accuracy DOUBLE,
    validation_accuracy DOUBLE,
    run_id INTEGER NOT NULL
);
