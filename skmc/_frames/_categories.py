"""Tell when two levels are one value, stored in two ways."""

import re
import unicodedata
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

# As a program prints a number. 007 is a code, and is not 7.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?")
_WHOLE_EDGE = re.compile(r"(?<=[0-9])\.0(?=, |[\])]$)")
_BYTES = re.compile("^b'(.*)'$")


def value_of(category: Any) -> Hashable:
    """Return what is left of a level when its storage is taken away."""
    if isinstance(category, str):
        text = unicodedata.normalize("NFC", _BYTES.sub(r"\1", category))
        if ISO_DATE.fullmatch(text):
            moment = pd.to_datetime(text, utc=True, errors="coerce")
            return text if moment is pd.NaT else moment
        if text in ("True", "False"):
            return text == "True"
        if not _NUMBER.fullmatch(text):
            return _WHOLE_EDGE.sub("", text) if text[:1] in "([" else text
        category = float(text) if "." in text else int(text)
    has_fraction = (
        isinstance(category, float) and np.isfinite(category) and category % 1
    )
    return float(np.float32(category)) if has_fraction else category


class CategoryMatcher:
    """Finds the known level that a stranger is, in another storage."""

    def __init__(self, known: Iterable[Any]) -> None:
        self._by_value: dict[Hashable, list[Any]] = {}
        for category in known:
            self._by_value.setdefault(value_of(category), []).append(category)

    def __call__(self, stranger: Any) -> Any:
        """Return the twin, or the stranger itself unless there is just one."""
        value = value_of(stranger)
        twins = self._by_value.get(value, [])
        if len(twins) != 1:
            return stranger
        # Two texts, such as the codes 250.1 and 250.10, differ as they are written.
        are_texts = isinstance(stranger, str) and isinstance(twins[0], str)
        return stranger if are_texts and isinstance(value, int | float) else twins[0]


def merge_equal_categories(weights: dict[Any, float]) -> dict[Any, float]:
    """Add each number's weight to the text that spells it, if there is one."""
    texts = [category for category in weights if isinstance(category, str)]
    if not 0 < len(texts) < len(weights) - (None in weights):
        return weights
    matching_category = CategoryMatcher(texts)
    merged: dict[Any, float] = {}
    for category, weight in weights.items():
        category = (
            category if isinstance(category, str) else matching_category(category)
        )
        merged[category] = merged.get(category, 0.0) + weight
    return merged


_TIME = r"[ T]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?"
ISO_DATE = re.compile(rf"\d\d\d\d-\d\d-\d\d({_TIME})?")
