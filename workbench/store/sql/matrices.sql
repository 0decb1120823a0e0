-- The classes that a picture of a run has room for. With more classes than that: the worst first, each followed by the
-- class that takes most of its images.
CREATE MACRO telling_classes(run_name, room, split := 'test') AS TABLE
    WITH ranked_classes AS (
        SELECT class, position, count(*) OVER () AS classes,
            row_number() OVER (ORDER BY recall NULLS LAST, support DESC, position) AS worst
        FROM run_class_metrics(run_name, split := split)
    ),
    main_rivals AS (
        SELECT first(c.predicted ORDER BY c.n DESC, c.predicted) AS class, r.worst + 0.5 AS worst
        FROM run_confusion(run_name, split := split) AS c
        JOIN ranked_classes AS r ON r.class = c.label
        WHERE c.label <> c.predicted
        GROUP BY r.worst
    )
    SELECT class, row_number() OVER (ORDER BY turn) AS place
    FROM (
        SELECT r.class, min(CASE WHEN r.classes <= room THEN r.position ELSE least(r.worst, v.worst) END) AS turn
        FROM ranked_classes AS r
        LEFT JOIN main_rivals AS v ON v.class = r.class
        GROUP BY r.class
    )
    QUALIFY place <= room;

-- The named relation of (label, predicted, ...), with the matrix cell of each row. Classes without room share a row,
-- whose right answers get a column of their own, so that no error hides on the diagonal.
CREATE MACRO cells_of(prediction_relation, run_name, room, split := 'test') AS TABLE
    WITH shown_classes AS MATERIALIZED (SELECT * FROM telling_classes(run_name, room, split := split))
    SELECT
        p.*,
        coalesce(l.class, '(other classes)') AS cell_row,
        coalesce(c.class, CASE WHEN p.label = p.predicted THEN '(own class)' ELSE '(another class)' END) AS cell_column
    FROM query_table(prediction_relation) AS p
    LEFT JOIN shown_classes AS l ON l.class = p.label
    LEFT JOIN shown_classes AS c ON c.class = p.predicted;

-- Every cell of a confusion matrix with room for so many classes, from the named relation of (label, predicted, n).
CREATE MACRO matrix_of(count_relation, run_name, room, split := 'test') AS TABLE
    WITH filled_cells AS MATERIALIZED (
        SELECT cell_row, cell_column, sum(n)::BIGINT AS n
        FROM cells_of(count_relation, run_name, room, split := split)
        GROUP BY ALL
    ),
    matrix_sides AS MATERIALIZED (
        SELECT class AS row_name, class AS column_name, place FROM telling_classes(run_name, room, split := split)
        UNION ALL
        SELECT * FROM (VALUES ('(other classes)', '(own class)', room + 1), (NULL, '(another class)', room + 2))
        WHERE (SELECT count(*) FROM run_classes WHERE run = run_name) > room
    )
    SELECT
        y.row_name AS label,
        x.column_name AS predicted,
        coalesce(f.n, 0) AS n,
        ratio(coalesce(f.n, 0), sum(f.n) OVER (PARTITION BY y.place)) AS share,
        x.place = y.place AS correct,
        y.place AS row_place,
        x.place AS column_place
    FROM matrix_sides AS y
    CROSS JOIN matrix_sides AS x
    LEFT JOIN filled_cells AS f ON f.cell_row = y.row_name AND f.cell_column = x.column_name
    WHERE y.row_name IS NOT NULL
    ORDER BY row_place, column_place;

-- The cells off the diagonal of the named relation of counts, with the share of the label's images that each takes and
-- the low end of its interval.
CREATE MACRO mistakes_of(count_relation) AS TABLE
    SELECT run AS run, label AS label, predicted AS predicted, n AS n, support AS support,
        ratio(n, support) AS share, wilson(n, support, -1) AS share_low
    FROM (SELECT *, (sum(n) OVER (PARTITION BY run, label))::BIGINT AS support FROM query_table(count_relation))
    WHERE label <> predicted;

-- Those of the test split.
CREATE VIEW mistakes AS
    SELECT * FROM mistakes_of('confusion');
