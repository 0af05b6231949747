"""Match categories of equal value but different dtype, such as 1, 1.0 and "1"."""

import re
import unicodedata
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

# A number as a program would print it. "007" is a code, and does not equal 7.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?")
_ZERO_DECIMAL_IN_INTERVAL = re.compile(r"(?<=[0-9])\.0(?=, |[\])]$)")
_BYTES = re.compile("^b'(.*)'$")
_TIME = r"[ T]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?"
ISO_DATE = re.compile(rf"\d\d\d\d-\d\d-\d\d({_TIME})?")


def canonical_value(category: Any) -> Hashable:
    """Return a key that is equal for one category in any dtype, such as 1 and "1".

    Text that spells a number, a date or a boolean is parsed. Other text is normalised,
    and fractions are rounded to float32.
    """
    if isinstance(category, str):
        text = unicodedata.normalize("NFC", _BYTES.sub(r"\1", category))
        if ISO_DATE.fullmatch(text):
            moment = pd.to_datetime(text, utc=True, errors="coerce")
            return text if moment is pd.NaT else moment
        if text in ("True", "False"):
            return text == "True"
        if not _NUMBER.fullmatch(text):
            return _ZERO_DECIMAL_IN_INTERVAL.sub("", text) if text[:1] in "([" else text
        category = float(text) if "." in text else int(text)
    if isinstance(category, float) and np.isfinite(category) and category % 1:
        return float(np.float32(category))
    return category


class CategoryMatcher:
    """Maps an unseen category to a fitted one of equal value but different dtype."""

    def __init__(self, known: Iterable[Any]) -> None:
        self._by_value: dict[Hashable, list[Any]] = {}
        for category in known:
            self._by_value.setdefault(canonical_value(category), []).append(category)

    def __call__(self, unseen: Any) -> Any:
        """Return the fitted category that matches; ``unseen`` if none or many do."""
        value = canonical_value(unseen)
        matches = self._by_value.get(value, [])
        if len(matches) != 1:
            return unseen
        # Two strings, such as the codes "250.1" and "250.10", are not equal as numbers.
        are_texts = isinstance(unseen, str) and isinstance(matches[0], str)
        if are_texts and isinstance(value, int | float):
            return unseen
        return matches[0]


def merge_equal_categories(weights: dict[Any, float]) -> dict[Any, float]:
    """Merge categories such as 1 and "1" in a dict of weights, keeping the string."""
    texts = [category for category in weights if isinstance(category, str)]
    if not 0 < len(texts) < len(weights) - (None in weights):
        return weights
    matching_category = CategoryMatcher(texts)
    merged: dict[Any, float] = {}
    for category, weight in weights.items():
        if not isinstance(category, str):
            category = matching_category(category)
        merged[category] = merged.get(category, 0.0) + weight
    return merged
