"""The one test of whether a column names rows, and so forms no groups."""

import re

import numpy as np

from skmc._binning._coding import MAX_OWN_GROUPS
from skmc._binning._counts import SKETCH_SIZE, CategoryCounts, ValueCounts
from skmc._utils._names import normalize_name

_FEW_CATEGORIES = 20
# A title such as "store id" with more rows to a value than this names groups.
_MAX_ROWS_PER_ID = 10
_ID_TITLE = re.compile(
    r"(^| )(id|uuid|guid)( |$)|(^| )(key|nbr|no\.?)$|^(row )?index$|^unnamed: \d+$"
)


def looks_like_ids(counts: ValueCounts, n_rows: int, title: str | None = None) -> bool:
    """Tell ids and free text: levels that are more than half as many as the rows.

    A frame's numbers are taken to be meant. A file's often are not, so with the
    column's ``title``, that and a count of the rows are signs too.
    """
    many = max(_FEW_CATEGORIES, min(n_rows / 2, SKETCH_SIZE - 1))
    if isinstance(counts, CategoryCounts) and len(counts) > many:
        return True
    if title is None or len(counts) <= min(MAX_OWN_GROUPS, n_rows - 1):
        return False
    if (
        not isinstance(counts, CategoryCounts)
        and (counts.values != counts.values.round()).any()
    ):
        return False
    words = normalize_name(re.sub("(?<=[a-z])(?=[A-Z])", " ", title))
    if _ID_TITLE.search(words) and len(counts) * _MAX_ROWS_PER_ID >= n_rows:
        return True
    if isinstance(counts, CategoryCounts) or not MAX_OWN_GROUPS < len(counts) == n_rows:
        return False
    values = counts.values
    return bool(values[0] >= 0 and (np.ptp(values) < 2 * n_rows or values[0] > 1e7))
