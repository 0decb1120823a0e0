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

-- Every transaction that this file has seen. One that only the replica knows shows that the record is an older copy.
CREATE TABLE workbench_commits (
    version VARCHAR NOT NULL
);
