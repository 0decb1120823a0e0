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

-- The encoders that a name such as 'clip-b32+dinov2-s' joins, and where each lies in the joined vector. A plus sign in
-- the path of a weights file joins nothing.
CREATE MACRO encoder_parts(encoder_name) AS TABLE
    SELECT
        p.encoder AS encoder,
        p.position AS position,
        e.dimensions AS dimensions,
        (sum(e.dimensions) OVER (ORDER BY p.position) - e.dimensions + 1)::INTEGER AS first_dimension,
        p.parts AS parts
    FROM (
        SELECT unnest(names) AS encoder, unnest(range(len(names))) AS position, len(names) AS parts
        FROM (
            SELECT regexp_extract_all(encoder_name, '(?:timm|open_clip):[^/+]*//.*?\.safetensors[^+/]*|[^+]+') AS names
        )
    ) AS p
    LEFT JOIN encoders AS e ON e.encoder = p.encoder;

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
