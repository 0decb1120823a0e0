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

-- The content that each revision's number stands for. A source that returns to it gets that number back.
-- `test_source` is the best that the source had offered for testing by then: drawn, validation or test.
CREATE TABLE revisions (
    dataset VARCHAR NOT NULL,
    revision INTEGER NOT NULL,
    content_hash VARCHAR NOT NULL,
    test_source VARCHAR NOT NULL
);

-- The images of each data set's current revision. Images that share a unit stay together in splits and folds.
-- `file` is empty for one that is known by its vector alone.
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

-- The images of a source that its data set's limit left out.
CREATE TABLE unsampled_images (
    dataset VARCHAR NOT NULL,
    image_id VARCHAR NOT NULL
);

-- Each file and content that a source has held, with the source's label, so that splits and corrections follow files.
-- `absences` counts the readings since it was last there. An `undecided` copy may yet inherit a twin's correction.
CREATE TABLE seen_images (
    dataset VARCHAR NOT NULL,
    image_id VARCHAR NOT NULL,
    image_hash VARCHAR NOT NULL,
    label VARCHAR,
    absences INTEGER NOT NULL,
    undecided BOOLEAN NOT NULL
);

-- Every split that the workbench ever assigned, by content, so that none changes.
CREATE TABLE assigned_splits (
    dataset VARCHAR NOT NULL,
    image_hash VARCHAR NOT NULL,
    split VARCHAR NOT NULL
);

-- The images that the workbench moved to test from the train or validation split that their source `supplied`.
CREATE TABLE held_out_images (
    dataset VARCHAR NOT NULL,
    image_hash VARCHAR NOT NULL,
    supplied VARCHAR NOT NULL
);

-- The unlabelled images that a model picked for labelling, by content. They are no fair sample, so no fold scores them.
CREATE TABLE picked_images (
    dataset VARCHAR NOT NULL,
    image_hash VARCHAR NOT NULL
);

-- Files whose damage only decoding revealed, by content, so that they stay skipped when the source is read again.
CREATE TABLE undecodable_images (
    dataset VARCHAR NOT NULL,
    image_hash VARCHAR NOT NULL,
    reason VARCHAR NOT NULL
);

-- The user's corrections, which apply again whenever the source is read. `action` is relabel or exclude.
CREATE TABLE corrections (
    dataset VARCHAR NOT NULL,
    image_id VARCHAR NOT NULL,
    action VARCHAR NOT NULL,
    label VARCHAR,
    source_label VARCHAR,
    image_hash VARCHAR NOT NULL
);

-- The classes that the user named, which count whether or not an image has them.
CREATE TABLE declared_classes (
    dataset VARCHAR NOT NULL,
    class VARCHAR NOT NULL,
    position INTEGER NOT NULL
);

-- The classes that the user renamed or dropped. They apply after corrections, step by step. `action` is rename or drop.
CREATE TABLE class_rules (
    dataset VARCHAR NOT NULL,
    step INTEGER NOT NULL,
    action VARCHAR NOT NULL,
    class VARCHAR NOT NULL,
    renamed_to VARCHAR
);

-- The options with which each data set's source is read. NULL stands for the default.
CREATE TABLE source_options (
    dataset VARCHAR NOT NULL,
    image_limit BIGINT,
    label_column VARCHAR,
    pattern VARCHAR,
    unlisted BOOLEAN,
    vectors VARCHAR
);

-- What else is known of each image, such as its site or date. An empty value has no row.
CREATE TABLE image_metadata (
    dataset VARCHAR NOT NULL,
    image_id VARCHAR NOT NULL,
    key VARCHAR NOT NULL,
    value VARCHAR NOT NULL
);

-- The metadata that the user gave beside the source. In `image_metadata` it wins over the source's own.
CREATE TABLE given_metadata (
    dataset VARCHAR NOT NULL,
    image_id VARCHAR NOT NULL,
    key VARCHAR NOT NULL,
    value VARCHAR NOT NULL,
    image_hash VARCHAR
);
