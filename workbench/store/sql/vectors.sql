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

-- Images from format 1, which decoded some deep ones wrongly. Each leaves once its file has been looked at.
CREATE TABLE unchecked_images (
    image_hash VARCHAR NOT NULL,
    chunk INTEGER NOT NULL
);
