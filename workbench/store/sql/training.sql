-- What a network's epochs measured beside `epochs`, and which of them gave the weights that were kept.
CREATE TABLE network_epochs (
    run VARCHAR NOT NULL,
    epoch INTEGER NOT NULL,
    validation_loss DOUBLE,
    validation_balanced_accuracy DOUBLE,
    seconds DOUBLE NOT NULL,
    kept BOOLEAN NOT NULL,
    run_id INTEGER NOT NULL
);

-- The run behind each row and seed of a study. `file` is NULL for a built-in study. Published figures stay in the file.
CREATE TABLE study_runs (
    run VARCHAR NOT NULL,
    study VARCHAR NOT NULL,
    file VARCHAR,
    row_name VARCHAR NOT NULL,
    seed BIGINT NOT NULL,
    row_hash VARCHAR NOT NULL,
    run_id INTEGER NOT NULL
);

-- Everything about each epoch. `gap` is training minus validation accuracy. A head keeps its last epoch.
CREATE VIEW training_curves AS
    SELECT
        e.* EXCLUDE (run_id),
        n.validation_loss AS validation_loss,
        n.validation_balanced_accuracy AS validation_balanced_accuracy,
        e.train_accuracy - e.validation_accuracy AS gap,
        n.seconds AS seconds,
        coalesce(n.kept, e.epoch = max(e.epoch) OVER (PARTITION BY e.run)) AS kept
    FROM epochs AS e
    LEFT JOIN network_epochs AS n ON n.run_id = e.run_id AND n.epoch = e.epoch;

-- One row per run that trains in epochs: when it stopped, which epoch it kept, and the gaps at that epoch.
CREATE VIEW training_summary AS
    SELECT
        c.run AS run,
        c.last_epoch AS last_epoch,
        coalesce(c.last_epoch < json_extract_string(r.config, '$.epochs')::INTEGER, false) AS stopped_early,
        c.epoch AS kept_epoch,
        c.train_accuracy AS train_accuracy,
        c.validation_accuracy AS validation_accuracy,
        s.accuracy AS test_accuracy,
        c.gap AS gap,
        c.train_accuracy - s.accuracy AS test_gap,
        r.seconds AS seconds
    FROM (SELECT *, max(epoch) OVER (PARTITION BY run) AS last_epoch FROM training_curves) AS c
    JOIN runs AS r ON r.run = c.run
    JOIN scores_of('confusion') AS s ON s.run = c.run
    WHERE c.kept;

-- Each drop of a plateau schedule, and what it gained: the best balanced accuracy on validation up to the next drop,
-- less the best before it.
CREATE VIEW learning_rate_drops AS
    SELECT
        run AS run,
        epoch AS epoch,
        rate_before AS rate_before,
        learning_rate AS learning_rate,
        best_before AS best_before,
        greatest(best, best_before) AS best_after,
        greatest(best - best_before, 0) AS gain
    FROM (
        SELECT
            *,
            lag(learning_rate) OVER (PARTITION BY run ORDER BY epoch) AS rate_before,
            max(best) OVER (PARTITION BY run ORDER BY epoch ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
                AS best_before
        FROM (
            SELECT run, learning_rate, min(epoch) AS epoch, max(validation_balanced_accuracy) AS best
            FROM training_curves
            WHERE run IN (SELECT run FROM runs WHERE json_extract_string(config, '$.schedule') = 'plateau')
            GROUP BY run, learning_rate
        )
    )
    WHERE rate_before IS NOT NULL
    ORDER BY run, epoch;

-- The class pairs that every one of the listed runs confuses, by their worst rank among each run's hardest pairs.
CREATE MACRO shared_hard_pairs(run_names) AS TABLE
    SELECT
        class_a,
        class_b,
        max(place) AS worst_rank,
        min(errors) AS fewest_errors,
        avg(errors) AS mean_errors,
        max(errors) AS most_errors
    FROM (
        SELECT *, rank() OVER (PARTITION BY run ORDER BY errors DESC) AS place
        FROM hardest_pairs
        WHERE list_contains(run_names, run)
            AND (SELECT count(run_id_of(listed.name)) FROM unnest(run_names) AS listed(name)) > 0
    )
    GROUP BY class_a, class_b
    HAVING count(*) = len(list_distinct(run_names))
    ORDER BY worst_rank, mean_errors DESC, class_a, class_b;
