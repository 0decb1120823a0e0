-- The format of this file, and the journal that keeps the replica up to date.
CREATE TABLE workbench_format (
    format INTEGER NOT NULL,
    workspace_id VARCHAR NOT NULL,
    definitions VARCHAR NOT NULL
);

-- The version of each part of each table. A part is the rows of one run, chunk, data set or encoder.
CREATE TABLE workbench_parts (
    table_name VARCHAR NOT NULL,
    part VARCHAR NOT NULL,
    version VARCHAR NOT NULL
);

-- One row per data set, at its current revision.
CREATE TABLE datasets (
    dataset VARCHAR NOT NULL,
    source VARCHAR NOT NULL,
    revision INTEGER NOT NULL,
    classes VARCHAR[] NOT NULL,
    mirrorable BOOLEAN NOT NULL,
    content_hash VARCHAR NOT NULL,
    source_stamp VARCHAR NOT NULL
);

-- The images of each data set's current revision. Images that share a unit stay together in splits and folds.
CREATE TABLE images (
    dataset VARCHAR NOT NULL,
    image_id VARCHAR NOT NULL,
    image_hash VARCHAR NOT NULL,
    split VARCHAR NOT NULL,
    label VARCHAR,
    position INTEGER NOT NULL,
    unit INTEGER NOT NULL,
    file VARCHAR NOT NULL,
    file_row BIGINT,
    file_stamp VARCHAR
);

-- Files that were left out of a data set, and why.
CREATE TABLE skipped_images (
    dataset VARCHAR NOT NULL,
    image_id VARCHAR NOT NULL,
    reason VARCHAR NOT NULL
);

-- Every split that the workbench ever assigned, by content, so that none changes.
CREATE TABLE assigned_splits (
    dataset VARCHAR NOT NULL,
    image_hash VARCHAR NOT NULL,
    split VARCHAR NOT NULL
);

-- What each encoder name stands for.
CREATE TABLE encoders (
    encoder VARCHAR NOT NULL,
    architecture VARCHAR NOT NULL,
    weights VARCHAR NOT NULL,
    preprocessing VARCHAR NOT NULL,
    dimensions INTEGER NOT NULL,
    weights_hash VARCHAR NOT NULL
);

-- One unit-length vector per encoder, image content and view.
CREATE TABLE embeddings (
    encoder VARCHAR NOT NULL,
    image_hash VARCHAR NOT NULL,
    mirrored BOOLEAN NOT NULL,
    vector FLOAT[] NOT NULL USING COMPRESSION uncompressed,
    chunk INTEGER NOT NULL
);

-- One unit-length vector per template and class. `wording` identifies the words used for the classes.
CREATE TABLE prompt_embeddings (
    dataset VARCHAR NOT NULL,
    encoder VARCHAR NOT NULL,
    template VARCHAR NOT NULL,
    class VARCHAR NOT NULL,
    text VARCHAR NOT NULL,
    vector FLOAT[] NOT NULL USING COMPRESSION uncompressed,
    wording VARCHAR NOT NULL,
    chunk INTEGER NOT NULL
);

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
    run_id INTEGER NOT NULL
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
