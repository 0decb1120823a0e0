-- Recall by training size: many (over 100 images), medium (20 to 100) and few (under 20), and of the largest and
-- smallest third of the classes.
CREATE VIEW shot_recall AS
    SELECT
        run AS run,
        ratio(max(train_count), min(train_count) FILTER (train_count > 0)) AS imbalance_ratio,
        avg(recall) FILTER (train_count > 100) AS many_recall,
        avg(recall) FILTER (train_count BETWEEN 20 AND 100) AS medium_recall,
        avg(recall) FILTER (train_count < 20) AS few_recall,
        avg(recall) FILTER (size_rank <= ceil(classes / 3)) AS frequent_recall,
        avg(recall) FILTER (size_rank > classes - ceil(classes / 3)) AS rare_recall
    FROM (
        SELECT
            *,
            row_number() OVER (PARTITION BY run ORDER BY train_count DESC, position) AS size_rank,
            count(*) OVER (PARTITION BY run) AS classes
        FROM class_metrics
        WHERE train_count IS NOT NULL
    )
    GROUP BY run;

-- The scores of each sweep cell. `fixed_c` is NULL where the penalty was chosen on validation.
CREATE VIEW sweep_cells AS
    SELECT
        s.*,
        g.* EXCLUDE (run),
        json_extract_string(r.config, '$.mirror') AS mirror,
        json_extract_string(r.config, '$.fixed_c')::DOUBLE AS fixed_c
    FROM run_scores AS s
    JOIN shot_recall AS g ON g.run = s.run
    JOIN runs AS r ON r.run = s.run
    WHERE s.kind = 'sweep';

-- Mean and standard deviation over seeds, for the current revision's sweep cells.
CREATE VIEW sweep_summary AS
    SELECT
        dataset AS dataset,
        encoder AS encoder,
        imbalance AS imbalance,
        remedy AS remedy,
        count(*) AS seeds,
        avg(imbalance_ratio) AS imbalance_ratio,
        avg(accuracy) AS accuracy,
        stddev_samp(accuracy) AS accuracy_sd,
        avg(balanced_accuracy) AS balanced_accuracy,
        stddev_samp(balanced_accuracy) AS balanced_accuracy_sd,
        min(balanced_accuracy) AS balanced_accuracy_min,
        max(balanced_accuracy) AS balanced_accuracy_max,
        avg(validation_balanced_accuracy) AS validation_balanced_accuracy,
        avg(many_recall) AS many_recall,
        avg(medium_recall) AS medium_recall,
        avg(few_recall) AS few_recall,
        avg(frequent_recall) AS frequent_recall,
        avg(rare_recall) AS rare_recall,
        mirror AS mirror,
        fixed_c AS fixed_c
    FROM sweep_cells
    WHERE NOT stale
    GROUP BY dataset, encoder, imbalance, remedy, mirror, fixed_c
    ORDER BY dataset, encoder, imbalance_ratio, imbalance, remedy;
