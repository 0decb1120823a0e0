-- The user's corrections, which apply again whenever the source is read. `action` is relabel or exclude.
CREATE TABLE corrections (
    dataset VARCHAR NOT NULL,
    image_id VARCHAR NOT NULL,
    action VARCHAR NOT NULL,
    label VARCHAR,
    source_label VARCHAR,
    image_hash VARCHAR NOT NULL
);

-- The --limit and --label-column with which each data set's source was read.
CREATE TABLE source_options (
    dataset VARCHAR NOT NULL,
    image_limit BIGINT,
    label_column VARCHAR
);
