"""Number the distinct strings of a column quickly, as ``pd.factorize`` would."""

from typing import Any

import numpy as np
import pandas as pd

from skmc._utils._jit import kernel

# The hash table of addresses has 2**_BITS slots, and is at most a quarter full.
_BITS = 11
_MAX_ADDRESSES = 2**_BITS // 4
# Fewer rows gain nothing from a kernel, and a server need not load one for them.
_FEW_ROWS = 32


def factorize_arrow(chunks: Any) -> tuple[np.ndarray, list[str]]:
    """Return the codes and the categories of Arrow strings, with -1 for missing."""
    whole = chunks.chunk(0) if chunks.num_chunks == 1 else chunks
    text = whole.dictionary_encode()
    if whole is chunks:
        text = text.combine_chunks()
    codes = text.indices.fill_null(-1) if text.null_count else text.indices
    return codes.to_numpy().astype(np.intp), text.dictionary.to_pylist()


def factorize_objects(values: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Return the codes and the categories of an object array, with -1 for missing.

    Readers such as ``read_csv`` store each distinct string once, so most rows point to
    a few objects. Rows are then grouped by address, and only those few are compared.
    """
    if len(values) > _FEW_ROWS:
        objects, first_rows = number_addresses(np.frombuffer(values.tobytes(), np.intp))
        if len(first_rows):
            cells = values[first_rows].tolist()
            if {*map(type, cells)} == {str} and len({*cells}) == len(cells):
                return objects, cells
            codes, categories = pd.factorize(values[first_rows])
            return codes.take(objects), categories.tolist()
    codes, categories = pd.factorize(values)
    return codes, categories.tolist()


@kernel
def number_addresses(addresses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the addresses by first appearance; also return each one's first row.

    If over ``_MAX_ADDRESSES`` are distinct, give up and return two empty arrays.
    """
    codes = np.empty(len(addresses), np.intp)
    first_rows = np.empty(_MAX_ADDRESSES, np.intp)
    slots, count = np.empty(2**_BITS, np.int16), 0
    for index in range(len(slots)):
        slots[index] = -1
    for row in range(len(addresses)):
        # Fibonacci hashing, with linear probing.
        mixed = np.uint64(addresses[row]) * np.uint64(0x9E3779B97F4A7C15)
        slot = mixed >> np.uint64(64 - _BITS)
        while slots[slot] >= 0:
            if (
                addresses[np.uint64(first_rows[np.uint64(slots[slot])])]
                == addresses[row]
            ):
                break
            slot = (slot + np.uint64(1)) & np.uint64(2**_BITS - 1)
        if slots[slot] < 0:
            if count == _MAX_ADDRESSES:
                return codes[:0], first_rows[:0]
            slots[slot], first_rows[count] = count, row
            count += 1
        codes[row] = slots[slot]
    return codes, first_rows[:count]
