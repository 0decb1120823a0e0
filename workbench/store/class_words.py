"""Class names as a person would word them: "AnnualCrop" is "annual crop", and "001.Sooty_Tern" is "Sooty Tern"."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby

_LETTER = r"[^\W\d_]"
_NUMBERED = re.compile(rf"(\d+)([\s._)-]+)(?={_LETTER})")
_SYNSET = re.compile(rf"^n\d{{8}}[\s._-]+(?={_LETTER})")  # WordNet's, as in ImageNet's folders
_JOINING_HYPHEN = re.compile(rf"(?<={_LETTER}{{2}})-(?={_LETTER}{{2}})")  # not that of "T-Shirt" or "F-16"
_CAMEL_HUMP = re.compile(  # in a word's pattern of cases, where "USBCable" is "AAAAaaaa"
    r"(?<=.aa)(?=A)"  # Annual|Crop, Type|A, but not iPhone
    r"|(?<=.a)(?=Aaa)"  # No|Tumor, but not NaCl
    r"|(?<=[A0])(?=Aaa)"  # USB|Cable, Level2|Damage, but not CDs
)


def of(classes: Sequence[str], given: Mapping[str, str]) -> tuple[str, ...]:
    """The words for each class: those given, or else its name. Names that would read alike stay as they are spelt."""
    spelt = [_spaced(given.get(name) or name) for name in classes]
    words = [
        plain if given.get(name) else _spoken(unnumbered) or plain
        for name, plain, unnumbered in zip(classes, spelt, _unnumbered(classes), strict=True)
    ]
    while alike := [i for i in twins(words) if words[i] != spelt[i]]:
        for i in alike:
            words[i] = spelt[i]
    return tuple(words)


def twins(words: Sequence[str]) -> list[int]:
    """The positions of the words that occur more than once. CLIP's tokenizer ignores case."""
    uses = Counter(word.casefold() for word in words)
    return [i for i, word in enumerate(words) if uses[word.casefold()] > 1]


def _unnumbered(classes: Sequence[str]) -> list[str]:
    """Without the numbers that only order the classes. Those of "10_cents" and "2_fingers" mean something."""
    matches = [_NUMBERED.match(name) for name in classes]
    rests = [name[match.end() :] if match else name for name, match in zip(classes, matches, strict=True)]
    numbers = sorted(match[1] for match in matches if match)
    units = [re.split(r"[\W_]", rest)[0].removesuffix("s") for rest in rests]  # as in "1_euro" and "2_euros"
    from_one = numbers == sorted(str(i + 1) for i in range(len(classes))) and 2 * len(twins(units)) <= len(units)
    counting = from_one or any(n[0] == "0" for n in numbers)
    if counting and len(numbers) == len(classes) and not twins(rests):
        return rests
    return [
        rest if match and re.match(r"0\d|\d+[.)]", name) else name
        for name, match, rest in zip(classes, matches, rests, strict=True)
    ]


def _spoken(name: str) -> str:
    name = _SYNSET.sub("", name)
    # Where other marks part the words, a hyphen is meant as one: "curly-coated_retriever".
    words = _spaced(name).split()
    words = words if len(words) > 1 else _JOINING_HYPHEN.sub(" ", _spaced(name)).split()
    # "Apple___Apple_scab" names its group first.
    if "__" in name:
        words = [next(same) for _, same in groupby(words, str.casefold)]
    return " ".join(map(_without_humps, words))


def _without_humps(word: str) -> str:
    cases = "".join("A" if c.isupper() else "a" if c.islower() else "0" if c.isdigit() else "-" for c in word)
    cuts = [hump.start() for hump in _CAMEL_HUMP.finditer(cases) if not word.endswith("Mc", 0, hump.start())]
    if not cuts:
        return word
    parts = (word[start:end] for start, end in zip([0, *cuts], [*cuts, len(word)], strict=True))
    return " ".join(part.lower() if part.istitle() and part[1:].islower() else part for part in parts)


def _spaced(name: str) -> str:
    return " ".join(name.replace("_", " ").split())
