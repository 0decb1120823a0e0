"""What a source held before, and so which of its files were renamed, copied or saved again since."""

import logging
from collections import defaultdict
from dataclasses import dataclass

import polars as pl

from workbench.errors import examples
from workbench.store import Reader
from workbench.wording import count

log = logging.getLogger("workbench")
KEY = ["image_id", "image_hash"]  # a file with one content
# A data set from format 1 has no sightings yet, so its images and corrections stand in.
_SEEN = """
    SELECT * EXCLUDE (dataset) FROM seen_images WHERE dataset = $1
    UNION ALL
    SELECT image_id, image_hash, CASE WHEN action IS NULL THEN i.label ELSE source_label END, 0, false
    FROM (FROM images WHERE dataset = $1) AS i
    FULL JOIN (FROM corrections WHERE dataset = $1) USING (image_id, image_hash)
    WHERE NOT EXISTS (FROM seen_images WHERE dataset = $1)
"""

Correction = tuple[str, str | None, str | None]  # action, label and source_label


def load(reader: Reader, dataset: str) -> pl.DataFrame:
    """The data set's rows of `seen_images`."""
    return reader.sql(_SEEN, [dataset])


def saved_again(seen: pl.DataFrame, images: pl.DataFrame, *, same_place: bool) -> pl.DataFrame:
    """The image_hash of each content that is new, but at a known path, with the `former` content there.

    A row's number, or a path in another place, says less than a file's name, so there the label must agree too.
    """
    new = images.join(seen, on="image_hash", how="anti")
    last = seen.join(new, on="image_id", how="semi").sort("absences").unique("image_id", keep="first")
    pairs = new.join(last.select("image_id", former="image_hash", was="label"), on="image_id")
    alike = pl.col("label").eq_missing(pl.col("was")) | (pl.col("file_row").is_null() & same_place)
    return pairs.filter(alike).select("image_hash", "former")


def follow(corrections: pl.DataFrame, seen: pl.DataFrame, images: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The corrections and the sightings, brought up to date with the source's images."""
    renamed = renamed_classes(seen, images)
    corrections = corrections.with_columns(pl.col("label", "source_label").replace(renamed))
    seen = seen.with_columns(pl.col("label").replace(renamed))
    here = images.select(*KEY, "label").join(seen.select(*KEY, "undecided"), on=KEY, how="left")
    is_corrected = pl.col("image_hash").is_in(corrections["image_hash"].implode())
    here = here.select(*KEY, "label", absences=0, undecided=pl.col("undecided").fill_null(True) & is_corrected)
    gone = seen.join(images, on=KEY, how="anti").with_columns(pl.col("absences") + 1)
    seen = pl.concat([here, gone], how="vertical_relaxed")
    unsettled = seen.filter(is_corrected, pl.col("undecided") | (pl.col("absences") > 0))
    if unsettled.is_empty():
        return corrections, seen
    corrections, seen = _follow_files(corrections, seen, unsettled["image_hash"])
    _report_lapsed(corrections, seen, images)
    return corrections, seen


def decide(seen: pl.DataFrame, corrections: pl.DataFrame) -> pl.DataFrame:
    """The user made these corrections with every copy of their images in view, so none of those inherits later."""
    return seen.with_columns(pl.col("undecided") & ~pl.col("image_hash").is_in(corrections["image_hash"].implode()))


def renamed_classes(seen: pl.DataFrame, images: pl.DataFrame, *, merges: bool = True) -> dict[str, str]:
    """The new name of each class that is gone: that of a class which got most of its last images.

    That class had few images but those that came from the old one, now or earlier. Without `merges` it had none.
    """
    labels = images["label"].drop_nulls().unique().implode()
    gone = seen.filter(~pl.col("label").is_in(labels)).rename({"label": "old"})
    if gone.is_empty():
        return {}
    gone = gone.group_by("old", "image_hash").agg(pl.col("absences").min())
    gone = gone.with_columns(last=pl.col("absences") == pl.col("absences").min().over("old"))
    before = seen.filter(absences=0).select("image_hash", "label").drop_nulls().unique()
    moves = gone.with_columns(size=pl.col("last").sum().over("old"))
    moves = moves.join(images.select("image_hash", "label").drop_nulls().unique(), on="image_hash")
    moves = moves.join(before.with_columns(early=True), on=before.columns, how="left")
    moves = moves.group_by("old", "label", "size").agg(pl.len(), pl.col("last", "early").sum())
    had = pl.col("label").replace_strict(dict(before["label"].value_counts().rows()), default=0, return_dtype=pl.Int64)
    renames = moves.filter(2 * pl.col("last") > pl.col("size"), 2 * pl.col("len") > had)
    renames = renames.unique("label", keep="none").unique("old", keep="none")
    return dict(renames.filter(merges | (pl.col("early") == had)).select("old", "label").rows())


@dataclass
class _File:
    image_id: str
    absences: int
    undecided: bool
    correction: Correction | None
    forgotten: bool = False

    @property
    def name(self) -> str:
        return self.image_id.rpartition("/")[2]

    def succeed(self, former: "_File") -> None:
        self.correction, self.undecided, former.forgotten = former.correction, False, True


def _follow_files(
    corrections: pl.DataFrame, seen: pl.DataFrame, hashes: pl.Series
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Let the files that have these contents inherit from their twins: those of the same content and class."""
    concerned = pl.col("image_hash").is_in(hashes.implode())
    columns = [*KEY, "action", "label", "source_label"]
    stored = {row[:2]: row[2:] for row in corrections.filter(concerned).select(columns).iter_rows()}
    twins = defaultdict(list)
    for image_id, image_hash, label, absences, undecided in seen.filter(concerned).sort("image_id").iter_rows():
        twins[image_hash, label].append(_File(image_id, absences, undecided, stored.get((image_id, image_hash))))
    sightings, corrected = [], []
    for (image_hash, label), files in twins.items():
        _inherit(files)
        for file in (file for file in files if not file.forgotten):
            sightings.append((file.image_id, image_hash, label, file.absences, file.undecided))
            if file.correction:
                corrected.append((file.image_id, image_hash, *file.correction))
    if heirs := [row[0] for row in corrected if row[:2] not in stored]:
        log.info(f"Corrections passed to {count(len(heirs), 'renamed or copied file')}: {examples(heirs)}.")
    now = pl.DataFrame(corrected, dict.fromkeys(columns, pl.String), orient="row").select(corrections.columns)
    return (
        pl.concat([corrections.filter(~concerned), now]),
        pl.concat([seen.filter(~concerned), pl.DataFrame(sightings, seen.schema, orient="row")]),
    )


def _inherit(twins: list[_File]) -> None:
    """A new file takes the place of one that went, or else the correction that all its twins agree on.

    Where they disagree, as when one is excluded for being a duplicate, it stays undecided until one of them goes.
    """
    known = [file for file in twins if not file.undecided]
    heirs = [file for file in twins if file.undecided and not file.absences]
    one_stays = any(not file.absences for file in known)  # then a new file is its copy, sooner than a long-lost twin
    gone = [file for file in known if file.absences == 1 or (file.absences and not one_stays)]
    gone.sort(key=lambda file: (file.absences, file.correction is not None))
    by_name = {file.name: file for file in reversed(gone)}
    for heir in heirs:
        if heir.name in by_name:
            heir.succeed(by_name.pop(heir.name))
    for former, heir in zip([f for f in gone if not f.forgotten], [h for h in heirs if h.undecided], strict=False):
        heir.succeed(former)

    agreed = {file.correction for file in twins if not (file.undecided or file.forgotten)}
    if len(agreed) == 1 and (correction := agreed.pop()) and any(not file.absences for file in twins):
        for file in twins:  # one that is gone inherits again if it returns
            file.correction, file.undecided, file.forgotten = correction, False, file.absences > 0


def _report_lapsed(corrections: pl.DataFrame, seen: pl.DataFrame, images: pl.DataFrame) -> None:
    """Name the corrections whose file has just gone, unless it was filed under the class that they ask for."""
    lapsed = corrections.join(seen.filter(absences=1), on=KEY, how="semi")
    lapsed = lapsed.join(images, on=["image_hash", "label"], how="anti").sort("image_id")
    is_changed = pl.col("image_id").is_in(images["image_id"].implode())
    if changed := lapsed.filter(is_changed)["image_id"].to_list():
        log.warning(f"These images changed since they were corrected, so are as in the source: {examples(changed)}.")
    if gone := lapsed.filter(~is_changed)["image_id"].to_list():
        log.warning(
            f"These corrected images are gone, or in another class: {examples(gone)}. "
            "Their corrections are kept, and apply again if they return."
        )
