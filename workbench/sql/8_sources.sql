-- The images that the workbench moved to test from the train or validation split that their source `supplied`.
CREATE TABLE held_out_images (
    dataset VARCHAR NOT NULL,
    image_hash VARCHAR NOT NULL,
    supplied VARCHAR NOT NULL
);

-- Files whose damage only decoding revealed, by content, so that they stay skipped when the source is read again.
CREATE TABLE undecodable_images (
    dataset VARCHAR NOT NULL,
    image_hash VARCHAR NOT NULL,
    reason VARCHAR NOT NULL
);
