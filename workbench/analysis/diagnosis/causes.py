"""The test of each cause of a weak class, and the order in which they are named."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from typing import Any

from workbench.analysis.diagnosis.learning_curves import Curve
from workbench.analysis.diagnosis.mislabelling import Intruders, SuspectCount
from workbench.analysis.diagnosis.shift import SMALLEST_DROP, Shift
from workbench.analysis.diagnosis.weakness import WEAK_PRECISION, WEAK_RECALL
from workbench.wording import count

Row = Mapping[str, Any]  # of weakness.evidence

LIKELY_Z, SURE_Z, SURE_P = 1.645, 3.09, 0.001  # one-sided, at 95 % and at 99.9 %
MAJOR, MINOR = 1 / 5, 1 / 10  # shares of a class's errors. A major cause ranks above every minor one
FEWEST_ERRORS = 3  # that show a pattern
# The rest were tuned on causes planted in clothing photos.
POOLED_ERRORS = 5  # a class with this many counts what correction does for it as much as what it does for all
FEW, VERY_FEW = 20, 10  # training images
LEARNABLE = 1 / 3  # of a larger class's errors, that more images would remove
MAJOR_TYPICAL, MINOR_TYPICAL = 0.25, 0.15  # shares of a class's errors that are typical suspects
SUSPECT_SHARE = 0.08  # of a class
INTRUDED = 1 / 8  # of a class's core that has another label, and of that label's images that are of the class
INTRUDED_ERRORS = 1 / 3  # of a class's errors
ONE_WAY, CONFIRMED, MOSTLY_ONE_WAY = 4, 2, 1.75  # times as large a share of intruders as the other way round
INDISTINCT = 1 / 3  # errors between two classes, where a coin makes 1 / 2
SIZE_RATIO = 4  # beyond it, the smaller class may only lack images
TWO_GROUPS = 3.7  # standard deviations
SURE_CONFUSION = 0.2  # of a class, at the lower end of its interval


@dataclass(frozen=True)
class Cause:
    name: str
    certainty: str | None
    explanation: str
    major: bool = True
    other: str | None = None  # the class that it is confused with


@dataclass(frozen=True)
class RunEvidence:
    """What is known of all of a run's classes, so that each one's diagnosis can draw on the others."""

    classes: Mapping[str, Row]
    shift: Shift | None
    curves: Mapping[str, Curve]
    suspects: Mapping[tuple[str, str], SuspectCount]
    intruders: Mapping[tuple[str, str], Intruders]
    run_intruders: Mapping[tuple[str, str], Intruders]  # by the run's own logits, as a second opinion
    has_operating_point: bool
    is_corrected: bool  # as far as validation preferred
    zero_shot: bool

    @cached_property
    def scored(self) -> list[Row]:
        return [row for row in self.classes.values() if row["support"]]

    @cached_property
    def correction(self) -> tuple[float, float]:
        """The gain in balanced accuracy from correcting the prior, and its z-score."""
        size, gain, variance = len(self.scored), 0.0, 0.0
        for row in self.scored:
            n, net, changed = row["support"], row["fixed"] - row["broken"], row["fixed"] + row["broken"]
            gain += net / n
            variance += (changed + 2 / size - net**2 / n) / n**2  # two imagined changes keep few images unsure
        return gain / size, gain / sqrt(variance)

    def is_slighted(self, row: Row, by: float = 1.01) -> bool:
        """Whether equal shares would expect a class over `by` times as often as the run does."""
        return bool(0 < by * row["prior"] < 1 / self._expected_classes)

    @cached_property
    def restored(self) -> float:
        """The share of those classes' misses that correction removes."""
        rare = list(filter(self.is_slighted, self.scored))
        return float(sum(row["fixed"] - row["broken"] for row in rare) / max(1, sum(map(_misses, rare))))

    @cached_property
    def is_guessing(self) -> bool:
        """Whether every class has very few images, and the run does no better than chance."""
        chance = 1 / len(self.scored)
        error = sqrt(sum(chance * (1 - chance) / row["support"] for row in self.scored))
        tiny = all(_has_at_most(row, VERY_FEW) for row in self.scored)
        return tiny and sum(row["recall"] - chance for row in self.scored) <= LIKELY_Z * error

    @cached_property
    def _expected_classes(self) -> int:
        return sum(row["prior"] > 0 for row in self.classes.values())


def of(row: Row, run: RunEvidence) -> list[Cause]:
    """A weak class's causes, the likeliest first. Among major ones, one that would mimic another comes before it."""
    shift = _shift(row, run)
    if shift and not (row["weak recall"] or row["weak precision"]):
        return [shift]
    if run.is_guessing and not shift:
        return [Cause("unclear", None, f"The run does no better than guessing, so nothing tells why it {_errs(row)}.")]
    labels, prior, few = _labels(row, run), _prior(row, run), _few_images(row, run)
    trade = _trade(row, run)
    features = None if trade else _features(row, run, doubted=labels is not None)
    if _is_indistinct(row, run):
        ordered = [trade, shift, labels, features, prior, few]
    else:
        ordered = [trade, shift, *([prior, labels] if row["correctable"] else [labels, prior]), few, features]
    found = sorted(filter(None, ordered), key=lambda cause: not cause.major)
    if not found:
        return [Cause("unclear", None, f"The run {_errs(row)}, which shows no pattern.")]
    # The features are what is left when nothing else explains the errors, so a mere possibility adds nothing.
    return found[:1] + [cause for cause in found[1:] if cause.name != "features" or cause.certainty != "possible"]


def _shift(row: Row, run: RunEvidence) -> Cause | None:
    if (shift := run.shift) is None:
        return None
    name, drop = row["class"], shift.drops.get(row["class"], 0)
    if row["weak test recall"] and drop >= SMALLEST_DROP:
        major, p_value = drop >= MAJOR * (1 - row["test_recall"]), shift.p_values[name]
        text = (
            f"{name} has {row['validation_recall']:.0%} recall on validation, but {row['test_recall']:.0%} on its "
            f"{count(row['test_support'], 'test image')}."
        )
    elif row["weak test precision"]:
        major, p_value = True, 1.0
        text = (
            f"Only {row['test_correct']:,} of the {row['test_called']:,} test images that are called {name} are one. "
            "On validation, such false alarms are less than half as frequent."
        )
    else:
        return None
    if shift.overall_p_value is not None:
        text += (
            f" Test is clearly worse overall: balanced accuracy falls from {shift.validation_recall:.0%} to "
            f"{shift.test_recall:.0%}."
        )
    clear = min(p_value, 1 if shift.overall_p_value is None else shift.overall_p_value) < SURE_P
    several = row["test_support"] - row["test_correct"] >= FEWEST_ERRORS or row["weak test precision"]
    return Cause("shift", _certainty(major and several, clear and p_value < 1), text, major)


def _prior(row: Row, run: RunEvidence) -> Cause | None:
    if not row["correctable"]:
        return _unknown_prior(row)
    gain, overall_z = run.correction
    if run.has_operating_point or run.is_corrected or gain <= 0:
        return None
    name = row["class"]
    if _figure(row) == "recall":
        errors, removed, changed = _misses(row), row["fixed"] - row["broken"], row["fixed"] + row["broken"]
        usual = run.restored if run.is_slighted(row) else 0
        share = (removed + POOLED_ERRORS * usual) / (errors + POOLED_ERRORS)
        text = (
            f"The model expects {name} to be rare. Correcting the prior takes its recall from {row['recall']:.0%} to "
            f"{row['corrected_recall']:.0%}"
        )
    else:
        errors = _false_alarms(row)
        changed = removed = errors - row["corrected_false_alarms"]
        share = removed / (errors + POOLED_ERRORS)
        text = (
            f"The model expects {name} to be common, and says so when in doubt. Correcting the prior cuts its false "
            f"alarms from {errors:,} to {row['corrected_false_alarms']:,}"
        )
    z = removed / sqrt(max(1, changed))
    # Correcting costs nothing, so in a class that the run hardly expects, even a small gain comes first.
    major = share >= (MINOR if run.is_slighted(row, by=2) else MAJOR)
    if not major and (share < MINOR or min(z, overall_z) < LIKELY_Z):
        return None
    certainty = _certainty(overall_z > LIKELY_Z and removed > 0, share >= MAJOR and z > LIKELY_Z and overall_z > SURE_Z)
    return Cause("prior", certainty, f"{text}, and lifts balanced accuracy by {100 * gain:.1f} points.", major)


def _unknown_prior(row: Row) -> Cause | None:
    """Without a correction to try, the sign of a prior is a class that is seldom said, and then rightly."""
    misses, false_alarms = _misses(row), _false_alarms(row)
    if not row["weak recall"] or misses < 3 * false_alarms or misses - false_alarms < SURE_Z * sqrt(misses):
        return None
    text = (
        f"The model calls only {count(row['called'], 'image')} {row['class']} where there are {row['support']:,}, as "
        "if it expected the class to be rare. Its prior or its logits are unknown, so no correction could be tried."
    )
    return Cause("prior", "possible", text)


def _labels(row: Row, run: RunEvidence) -> Cause | None:
    gained, lost = _intruders(row, run, row["class"], row["rival"]), _intruders(row, run, row["source"], row["class"])
    found = filter(None, (_suspects(row, run), gained, lost, _contested(row, run)))
    return max(found, key=lambda cause: cause.major, default=None)


def _suspects(row: Row, run: RunEvidence) -> Cause | None:
    """Hard images are suspects too, so only the typical ones count, and only between classes that can be told apart."""
    name, sides = row["class"], []
    for figure in ("recall", "precision"):
        suspects = run.suspects.get((name, figure))
        if not (suspects and row[f"weak {figure}"] and suspects.typical >= FEWEST_ERRORS):
            continue
        apart = suspects.separation >= TWO_GROUPS
        if _is_indistinct(row, run):
            credible = apart and suspects.other == row["rival"]
        else:
            credible = apart or not _has_at_most(row, FEW)
        unlearned = _has_at_most(row if figure == "recall" else run.classes[suspects.other], VERY_FEW)
        if suspects.count >= SUSPECT_SHARE * suspects.among and credible and not unlearned:
            share = suspects.typical / suspects.among / (1 - row[figure])
            # Suspects among ten misses say little of a class that is weak for its hundred false alarms.
            weight = min(1, (_misses(row) if figure == "recall" else _false_alarms(row)) / _errors(row))
            if (share >= MINOR_TYPICAL and apart) or weight * share >= MAJOR_TYPICAL:
                sides.append((weight * share, figure, suspects))
    if not sides:
        return None
    share, figure, suspects = max(sides)
    major, many = share >= MAJOR_TYPICAL, suspects.typical >= 2 * FEWEST_ERRORS
    sure = share >= 2 * MAJOR_TYPICAL and suspects.typical >= 3 * FEWEST_ERRORS and suspects.separation >= TWO_GROUPS
    return Cause("labels", _certainty(major and many, sure), _describe(suspects, name, figure), major, suspects.other)


def _intruders(row: Row, run: RunEvidence, label: str, other: str) -> Cause | None:
    """A head learns labels that were flipped to a lookalike, so they make few suspects. But they are one-sided."""
    found, back = run.intruders.get((label, other)), run.intruders.get((other, label))
    # Where classes overlap heavily, a head that is fitted to its own verdicts can make up a one-sided border.
    again, again_back = run.run_intruders.get((label, other)), run.run_intruders.get((other, label))
    if not (found and back and again and again_back) or found.count <= FEWEST_ERRORS or _has_at_most(row, FEW):
        return None
    if (
        found.count < INTRUDED * (found.count + found.core)
        or found.share * run.classes[label]["support"] < INTRUDED_ERRORS * _errors(row)
        or found.share < MOSTLY_ONE_WAY * back.share
        or (found.share < INTRUDED and found.separation < TWO_GROUPS)  # such as defects that don't show
    ):
        return None
    text = (
        f"Of the {found.count + found.core:,} images that look most clearly like {other} rather than {label}, "
        f"{found.count:,} are labelled {label}. The reverse is rarer, as if some {other} images had the wrong label."
    )
    major = found.share >= ONE_WAY * back.share and again.share >= CONFIRMED * again_back.share
    certainty = _certainty(major and found.count >= 2 * FEWEST_ERRORS, sure=False)
    return Cause("labels", certainty, text, major, other if label == row["class"] else label)


def _contested(row: Row, run: RunEvidence) -> Cause | None:
    """Two classes that can barely be told apart, and have many suspects between them, may be mixed up and not alike."""
    if not _is_indistinct(row, run):
        return None
    name, rival = row["class"], row["rival"]
    for label, other in ((name, rival), (rival, name)):
        suspects = run.suspects.get((label, "recall"))
        if (
            suspects
            and suspects.other == other
            and suspects.count >= max(FEWEST_ERRORS, SUSPECT_SHARE * suspects.among)
        ):
            return Cause("labels", "possible", _describe(suspects, label, "recall"), major=False, other=rival)
    return None


def _describe(suspects: SuspectCount, name: str, figure: str) -> str:
    some = f"{suspects.count:,} of {suspects.among:,} images"
    if figure == "recall":
        return f"{some} labelled {name} are suspects: they look like another class, most often {suspects.other}."
    return f"{some} that look like {name} are suspects: they have another label, most often {suspects.other}."


def _few_images(row: Row, run: RunEvidence) -> Cause | None:
    name, curve = row["class"], run.curves.get(row["class"])
    share = curve.gain / max(1 - curve.recall, 1 / row["support"]) if curve else 0
    # The curve assumes equal class shares, so it says nothing of the errors that a threshold or a prior adds.
    share *= min(1, _corrected_errors(row) / max(1, _errors(row)))
    if not _has_at_most(row, FEW) and (share < LEARNABLE or _errors(row) < FEWEST_ERRORS):
        return None
    text = f"{name} has {count(row['train_count'], 'training image')}, and the run {_errs(row)}."
    if curve and curve.recall > curve.half_recall:
        text += (
            f" A linear head's recall of it rises from {curve.half_recall:.0%} with {curve.half_count:,.0f} images to "
            f"{curve.recall:.0%} with {curve.count:,.0f}."
        )
    if curve and curve.shared_gain >= 0.01:
        text += f" Among the weak classes, a doubling to this size adds {curve.shared_gain:.0%} to recall."
    few = _has_at_most(row, VERY_FEW)
    likely = few or (share >= LEARNABLE and _errors(row) >= FEWEST_ERRORS)
    return Cause("few images", _certainty(likely, few and share >= LEARNABLE and _is_surely_weak(row)), text)


def _features(row: Row, run: RunEvidence, *, doubted: bool) -> Cause | None:
    """The errors that remain under equal class shares, in a class with images enough to learn it from.

    Where its labels are `doubted`, classes that get confused need not be alike.
    """
    name, indistinct = row["class"], _is_indistinct(row, run)
    if _figure(row) == "recall" or indistinct:
        errors = _misses(row) - row["fixed"] + row["broken"]
        other, confused = row["rival"], row["confused"]
        text = f"{confused:,} of {row['support']:,} {name} images are called {other}"
        text += ", even with no prior against it" if row["correctable"] and not run.zero_shot else ""
    else:
        errors, other, confused = _false_alarms(row), row["source"], row["taken"]
        text = f"{confused:,} of the {row['called']:,} images that are called {name} are {other}"
    if errors < FEWEST_ERRORS:
        return None
    if indistinct:
        back = f"{row['confused_back']:,} of {run.classes[other]['support']:,} {other} images are called {name}"
        text = f"{text}, and {back}: the two can barely be told apart. "
        text += "Check their labels first." if doubted else "If you can't either, merge them."
        sure = row["confused_low"] > SURE_CONFUSION and not doubted
        return Cause("features", _certainty(confused >= 2 * FEWEST_ERRORS, sure), text, other=other)
    if 3 * confused >= errors:
        text += ": to this model the two look alike."
    else:
        text = f"The run {_errs(row)}. Several classes are involved, most often {other}."
    if is_scarce := _has_at_most(run.classes[other], FEW):
        text += f" {other} has few training images, so more of those may help too."
    likely = _is_surely_weak(row) and errors >= 2 * FEWEST_ERRORS and not (is_scarce or _has_at_most(row, FEW))
    return Cause("features", _certainty(likely, sure=False), text, other=other)


def _trade(row: Row, run: RunEvidence) -> Cause | None:
    """What an operating point costs a class on purpose. Only features that part the classes better make it cheaper."""
    figure = _figure(row)
    is_traded = (row[f"corrected_{figure}"] or 0) > row[figure] and _corrected_errors(row) <= (1 - MAJOR) * _errors(row)
    if not (run.has_operating_point and is_traded):
        return None
    other = row["source"] if figure == "precision" else row["rival"] or row["source"]
    text = (
        f"The operating point trades the {figure} of {row['class']} away on purpose: it is {row[figure]:.0%}, against "
        f"{row[f'corrected_{figure}']:.0%} under equal class shares. The target costs that much because the "
        "classes overlap."
    )
    return Cause("features", _certainty(_errors(row) >= 2 * FEWEST_ERRORS, sure=False), text, other=other)


def _is_indistinct(row: Row, run: RunEvidence) -> bool:
    """Whether the run does little better than a coin between a class and a rival of about its size."""
    if min(row["confused"], row["confused_back"]) < FEWEST_ERRORS:
        return False
    sides = ((row, row["confused"]), (run.classes[row["rival"]], row["confused_back"]))
    sizes = [side["train_count"] or side["support"] for side, _ in sides]
    errors = [wrong / (wrong + side["correct"] + side["fixed"] - side["broken"]) for side, wrong in sides]
    return bool(max(sizes) <= SIZE_RATIO * min(sizes) and sum(errors) / 2 >= INDISTINCT)


def _certainty(likely: bool, sure: bool) -> str:
    return "sure" if likely and sure else "likely" if likely else "possible"


def _figure(row: Row) -> str:
    """The worse of recall and precision, among those that are weak."""
    is_precision = row["weak precision"] and not (row["weak recall"] and row["recall"] <= row["precision"])
    return "precision" if is_precision else "recall"


def _is_surely_weak(row: Row) -> bool:
    return bool(row["recall_high"] < WEAK_RECALL or (row["called"] and row["precision_high"] < WEAK_PRECISION))


def _has_at_most(row: Row, images: int) -> bool:
    return row["train_count"] is not None and row["train_count"] <= images


def _misses(row: Row) -> int:
    return int(row["support"] - row["correct"])


def _false_alarms(row: Row) -> int:
    return int(row["called"] - row["correct"])


def _errors(row: Row) -> int:
    return _misses(row) if _figure(row) == "recall" else _false_alarms(row)


def _corrected_errors(row: Row) -> int:
    """Under equal class shares."""
    misses = _misses(row) - row["fixed"] + row["broken"]
    return int(misses if _figure(row) == "recall" else row["corrected_false_alarms"])


def _errs(row: Row) -> str:
    if _figure(row) == "recall":
        return f"misses {_misses(row):,} of {count(row['support'], row['class'] + ' image')}"
    return f"is wrong in {_false_alarms(row):,} of the {row['called']:,} images that it calls {row['class']}"
