"""Number the distinct strings of a column quickly, as ``pd.factorize`` would."""

from typing import Any

import numpy as np
import pandas as pd
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from skmc._utils._jit import kernel

# A hash table has 2**_BITS slots, and is at most a quarter full.
_BITS = 11
_MAX_DISTINCT = 2**_BITS // 4
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio
_MAX_PROBES = 16
# Masks of a word's first 0 to 8 bytes, on a little-endian processor.
_LOW_BYTES = np.array([256**n - 1 for n in range(9)], np.uint64)
# Fewer rows gain nothing from a kernel, and a server need not load one for them.
_FEW_ROWS = 32


def factorize_arrow(chunks: Any) -> tuple[np.ndarray, list[str]]:
    """Return the codes and the categories of Arrow strings, with -1 for missing."""
    if chunks.num_chunks == 1 and len(chunks) > _FEW_ROWS:
        text = chunks.chunk(0)
        is_valid, offsets, data = text.buffers()
        if str(text.type) == "large_string" and data is not None:
            bounds = np.frombuffer(offsets, np.int64, len(text) + 1, 8 * text.offset)
            arrays = (
                bounds,
                np.frombuffer(data, np.uint8),
                np.frombuffer(is_valid or b"", np.uint8),
            )
            for array in arrays:  # so that the kernel is compiled only once
                array.setflags(write=False)
            codes, first_rows = number_strings(*arrays, text.offset)
            if len(first_rows):
                spans = bounds[first_rows].tolist(), bounds[first_rows + 1].tolist()
                view = memoryview(data)
                return codes, [
                    str(view[a:b], "utf-8") for a, b in zip(*spans, strict=True)
                ]
    text = chunks.dictionary_encode().combine_chunks()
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

    If over ``_MAX_DISTINCT`` are distinct, give up and return two empty arrays.
    """
    codes = np.empty(len(addresses), np.intp)
    first_rows = np.empty(_MAX_DISTINCT, np.intp)
    slots, count = np.full(2**_BITS, -1, np.int16), 0
    for row in range(len(addresses)):
        # Fibonacci hashing, with linear probing.
        mixed = np.uint64(addresses[row]) * _GOLDEN
        slot = mixed >> np.uint64(64 - _BITS)
        while slots[slot] >= 0:
            if (
                addresses[np.uint64(first_rows[np.uint64(slots[slot])])]
                == addresses[row]
            ):
                break
            slot = (slot + np.uint64(1)) & np.uint64(2**_BITS - 1)
        if slots[slot] < 0:
            if count == _MAX_DISTINCT:
                return codes[:0], first_rows[:0]
            slots[slot], first_rows[count] = count, row
            count += 1
        codes[row] = slots[slot]
    return codes, first_rows[:count]


@intrinsic
def _eight_bytes(typing: Any, data: Any, start: Any) -> tuple[Any, Any]:
    """Return ``data[start : start + 8]`` as one uint64, in one instruction."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = context.make_array(data)(context, builder, arguments[0]).data
        address = builder.gep(first, [arguments[1]])
        word = builder.bitcast(address, ir.IntType(64).as_pointer())
        return builder.load(word, align=1)

    return types.uint64(data, types.intp), emit


@kernel
def number_strings(
    bounds: np.ndarray, data: np.ndarray, is_valid: np.ndarray, first_bit: int
) -> tuple[np.ndarray, np.ndarray]:
    """Do as ``number_addresses`` does, for the strings of an Arrow array.

    Row i is ``data[bounds[i] : bounds[i + 1]]``. It is missing, and gets -1, if bit
    ``first_bit + i`` of ``is_valid`` is 0. With no such bits, no row is missing.
    """

    def word(start: int, stop: int) -> np.uint64:
        """Return the first bytes of ``data[start:stop]``, at most eight."""
        if start + 8 <= len(data):
            return _eight_bytes(data, start) & _LOW_BYTES[min(stop - start, 8)]
        value = np.uint64(0)
        for at in range(start, stop):
            value |= np.uint64(data[at]) << np.uint64(8 * (at - start))
        return value

    codes = np.empty(len(bounds) - 1, np.intp)
    first_rows = np.empty(_MAX_DISTINCT, np.intp)
    keys = np.empty((_MAX_DISTINCT, 3), np.uint64)
    slots, count = np.full(2**_BITS, -1, np.int16), 0
    for row in range(len(codes)):
        bit = first_bit + row
        if len(is_valid) and not is_valid[bit >> 3] >> (bit & 7) & 1:
            codes[row] = -1
            continue
        start, stop = bounds[row], bounds[row + 1]
        head, tail = word(start, stop), word(max(stop - 8, start), stop)
        size = np.uint64(stop - start)
        slot = ((head * _GOLDEN + size) ^ tail) * _GOLDEN >> np.uint64(64 - _BITS)
        for _ in range(_MAX_PROBES):
            if slots[slot] < 0:
                break
            code = np.uint64(slots[slot])
            differ = (
                (keys[code, 0] ^ head) | (keys[code, 1] ^ tail) | (keys[code, 2] ^ size)
            )
            if size > 16 and not differ:  # compare what lies between head and tail
                shift = bounds[first_rows[code]] - start
                for at in range(start + 8, stop - 8, 8):
                    differ |= _eight_bytes(data, at) ^ _eight_bytes(data, at + shift)
            if not differ:
                break
            slot = (slot + np.uint64(1)) & np.uint64(2**_BITS - 1)
        else:  # many strings differ only in the middle, which the hash does not read
            return codes[:0], first_rows[:0]
        if slots[slot] < 0:
            if count == _MAX_DISTINCT:
                return codes[:0], first_rows[:0]
            keys[count, 0], keys[count, 1], keys[count, 2] = head, tail, size
            slots[slot], first_rows[count] = count, row
            count += 1
        codes[row] = slots[slot]
    return codes, first_rows[:count]
