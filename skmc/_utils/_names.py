"""Compare the names of columns and classes, whatever their case and spacing."""

import re
import unicodedata
from collections.abc import Iterable, Sequence


def normalize_text(text: str) -> str:
    """Apply Unicode NFC, drop zero-width characters, and collapse and strip spaces."""
    visible = re.sub("[\u200b\ufeff]", "", text)
    return " ".join(unicodedata.normalize("NFC", visible).split())


def normalize_name(title: object) -> str:
    """Normalize a column name: fold its case, and read "_" and "-" as " "."""
    return normalize_text(re.sub("[_-]", " ", str(title))).casefold()


def match_names(labels: Sequence[object], names: Sequence[str]) -> list[str] | None:
    """Match class labels to the column names that contain them, as "cat" to "p_cat".

    Returns one name per label, in the order of ``labels``, or None if some label has no
    name of its own.
    """
    texts = [f"{x:g}" if isinstance(x, float) else str(x) for x in labels]
    for fold in str, str.casefold:
        name_of = {fold(name): name for name in names}
        # A common prefix and suffix tell p_A+, p_A and p_A- apart. Words do not.
        for name in name_of:
            for found in re.finditer(re.escape(fold(texts[0])), name):
                before, after = name[: found.start()], name[found.end() :]
                wanted = [before + fold(text) + after for text in texts]
                if sorted(wanted) == sorted(name_of):
                    return [name_of[each] for each in wanted]
    by_word = names_by_word(texts, names)
    return [by_word[text] for text in texts] if len(by_word) == len(texts) else None


def names_by_word(labels: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """Map each label to the one column name that contains it as a whole word.

    A label that is in no name, or in several, is left out. Each name is used at most
    once.
    """
    words = {n: normalize_name(re.sub("(?<=[a-z])(?=[A-Z])", " ", n)) for n in names}
    name_of: dict[str, str] = {}
    for label in sorted(labels, key=len, reverse=True):  # "very high" before "high"
        pattern = re.compile(rf"(?<![^\W\d]){re.escape(normalize_name(label))}(?!\w)")
        found = [
            name
            for name in words
            if pattern.search(words[name]) or pattern.search(normalize_name(name))
        ]
        if len(found) == 1:
            name_of[label] = found[0]
            del words[found[0]]
    return name_of
