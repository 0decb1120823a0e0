-- What was measured from each image file, by content. `image_properties` says what the columns mean.
CREATE TABLE file_properties (
    image_hash VARCHAR NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    brightness FLOAT NOT NULL,
    contrast FLOAT NOT NULL,
    sharpness FLOAT NOT NULL,
    greyscale BOOLEAN NOT NULL,
    camera VARCHAR,
    date DATE,
    chunk INTEGER NOT NULL
);

-- Rows like those of `file_properties`, with the size and shape that follow from them.
CREATE MACRO properties_of(files) AS TABLE
SELECT
    image_hash, brightness, contrast, sharpness, least(width, height) AS size, (width / height)::FLOAT AS shape,
    greyscale, camera, date, width, height
FROM query_table(files);

-- Each measured image's mean grey level (`brightness`), their standard deviation (`contrast`) and its `sharpness`, all
-- from 0 to 1; its shorter side in pixels (`size`), width over height (`shape`), and EXIF's camera and date.
CREATE VIEW image_properties AS
SELECT i.dataset, i.image_id, p.* EXCLUDE (image_hash)
FROM images AS i
JOIN properties_of('file_properties') AS p USING (image_hash);
