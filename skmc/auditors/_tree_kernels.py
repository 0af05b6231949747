"""Compiled loops that grow small trees on binned columns, and apply them.

A tree is a list of splits. Split s takes the rows of leaf ``parents[s]`` whose bin
in ``columns[s]`` is among ``members[s]`` (256 bits), and moves them to leaf s + 1.
A column of -1 ends the list, and column ``len(codes)`` is the score.

A complex number carries a residual (real) with its Hessian (imaginary), so that
one addition updates both. Growing and applying are in one file because both call
``_move_rows``, and numba's cache would miss a change to a kernel in another file.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from skmc._utils._jit import kernel

MAX_LEAVES = 16
# A later split must beat an earlier one by this factor, so rounding settles no tie.
_TIE_FACTOR = 1 + 1e-7
_BLOCK = 8192
_FEW_ROWS = 16
# A histogram's width. With 256, the low bins of all columns would share cache sets.
_WIDTH = 284


class TreeSettings(NamedTuple):
    """How trees are grown. Sizes are sums of Hessians."""

    rate: float
    l2: float
    min_hessian: float  # of a leaf
    category_smoothing: float  # the size that shrinks a category to the overall mean
    category_penalty: float  # what each category takes off the gain of a split


@intrinsic
def _borrow(typing: Any, array: Any) -> tuple[Any, Any]:
    """Return an array whose slices skip numba's atomic count of references.

    On few rows, counting takes longer than the arithmetic. The result does not keep
    the memory alive, so borrow only a kernel's arguments, and never return them.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        borrowed = context.make_array(array)(context, builder, arguments[0])
        return builder.insert_value(arguments[0], borrowed.meminfo.type(None), 0)

    return array(array), emit


@intrinsic
def _word(typing: Any, array: Any, index: Any) -> tuple[Any, Any]:
    """Return ``array.view(np.uint64)[index]``, without the slow making of a view."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        words = builder.bitcast(data, ir.IntType(64).as_pointer())
        return builder.load(builder.gep(words, [arguments[1]]), align=1)

    return types.uint64(array, types.intp), emit


@kernel
def _count_bits(word: np.uint64) -> np.uint64:
    """Return the number of bits that are set in a 64-bit word."""
    # The compiler knows this idiom, and emits one instruction.
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    twos = np.uint64(0x3333333333333333)
    word = (word & twos) + ((word >> np.uint64(2)) & twos)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (word * np.uint64(0x0101010101010101)) >> np.uint64(56)


@kernel
def _is_member(members: np.ndarray, code: int) -> int:
    """Return 1 if bin ``code`` is in the 256-bit set ``members``, and 0 if not."""
    return (members[code >> 3] >> (code & 7)) & 1


@kernel
def _pack_marks(eight: np.uint64) -> np.uint64:
    """Gather the lowest bit of each of a word's eight bytes into one byte."""
    marks = eight & np.uint64(0x0101010101010101)
    return marks * np.uint64(0x0102040810204080) >> np.uint64(56)


@kernel
def _move_rows(
    leaves: np.ndarray, bins: np.ndarray, members: np.ndarray, parent: int, child: int
) -> None:
    """Apply one split: move rows from leaf ``parent`` to leaf ``child``, in place.

    ``leaves`` holds each row's leaf. A row moves if its bin is in the set ``members``.
    """
    old, new, one = np.uint8(parent), np.uint8(child), np.uint64(1)
    leaves, bins, members = _borrow(leaves), _borrow(bins), _borrow(members)
    n_bounds = np.uint64(0)
    for index in range(4):
        word = _word(members, index)
        n_bounds += _count_bits(word ^ (word << one))
    if n_bounds > 40:
        target = np.empty(256, np.uint8)
        for code in range(256):
            target[code] = (old ^ new) * _is_member(members, code)
        for row in range(len(leaves)):
            leaves[row] ^= target[bins[row]] * (leaves[row] == old)
        return
    # A pass for each run of members uses vector instructions; a look-up cannot.
    low, inside = np.uint8(0), np.uint64(0)
    for index in range(5):
        word = _word(members, index) if index < 4 else np.uint64(0)
        bounds = word ^ (word << one | inside)
        while bounds:
            stop = np.uint8(
                np.uint64(64 * index) + _count_bits(~bounds & (bounds - one))
            )
            span = np.uint8(stop - low - one)
            for row in range(len(leaves) if inside else 0):
                moves = (leaves[row] == old) & (np.uint8(bins[row] - low) <= span)
                leaves[row] = new if moves else leaves[row]
            low, inside, bounds = stop, inside ^ one, bounds & (bounds - one)


@kernel
def apply_trees(
    codes: np.ndarray,
    score: np.ndarray,
    parents: np.ndarray,
    columns: np.ndarray,
    members: np.ndarray,
    values: np.ndarray,
) -> np.ndarray:
    """Return each row's sum of leaf values over all trees, of shape (n_rows,).

    The number of trees must be even, since two trees share one look-up of leaves.
    """
    codes, score, members = _borrow(codes), _borrow(score), _borrow(members)
    total = np.zeros(len(score))
    n_leaves = values.shape[1]
    if len(score) <= _FEW_ROWS:
        for row in range(len(score)):
            pair_value = 0.0
            for tree in range(len(values)):
                leaf = 0
                for split in range(n_leaves - 1):
                    column = columns[tree, split]
                    if parents[tree, split] == leaf and column >= 0:
                        code = (
                            score[row] if column == len(codes) else codes[column, row]
                        )
                        if (members[tree, split, code >> 3] >> (code & 7)) & 1:
                            leaf = split + 1
                pair_value += values[tree, leaf]
                if tree & 1:  # in pairs, as below, so that rounding is the same
                    total[row], pair_value = total[row] + pair_value, 0.0
        return total
    scratch = np.empty((2, min(len(score), _BLOCK)), np.uint8)
    pair_values = np.empty(MAX_LEAVES * MAX_LEAVES)
    for start in range(0, len(score), _BLOCK):
        stop = min(start + _BLOCK, len(score))
        out = total[start:stop]
        first, second = scratch[0, : len(out)], scratch[1, : len(out)]
        for tree in range(len(values)):
            leaves = second if tree & 1 else first
            for row in range(len(out)):
                leaves[row] = 0
            for split in range(n_leaves - 1):
                # int64 as in ``grow_trees``, or ``_move_rows`` would be compiled twice.
                column, parent = columns[tree, split], np.int64(parents[tree, split])
                if column < 0:
                    break
                bins = score if column == len(codes) else codes[column]
                _move_rows(
                    leaves, bins[start:stop], members[tree, split], parent, split + 1
                )
            if tree & 1:
                for a in range(n_leaves):
                    for b in range(n_leaves):
                        pair_values[a * MAX_LEAVES + b] = (
                            values[tree - 1, a] + values[tree, b]
                        )
                for row in range(len(out)):
                    first[row] = first[row] * np.uint8(MAX_LEAVES) + second[row]
                for row in range(len(out)):
                    out[row] += pair_values[first[row]]
    return total


@kernel
def list_rows(
    leaves: np.ndarray, leaf: int, marks: np.ndarray, rows: np.ndarray
) -> np.int64:
    """Write the indices of the rows in ``leaf`` to ``rows``, and return their number.

    ``marks`` is scratch, padded with zeros to a multiple of 64.
    """
    wanted, one = np.uint8(leaf), np.uint64(1)
    for row in range(len(leaves)):
        marks[row] = leaves[row] == wanted
    count = np.uint64(0)
    for block in range(len(marks) // 64):
        # With the marks packed into a word, only set bits cost time.
        word = np.uint64(0)
        for byte in range(8):
            packed = _pack_marks(_word(marks, 8 * block + byte))
            word |= packed << np.uint64(8 * byte)
        while word:
            rows[count] = np.uint64(64 * block) + _count_bits(~word & (word - one))
            count += one
            word &= word - one
    return np.int64(count)


@intrinsic
def _add_pair(typing: Any, sums: Any, index: Any, pair: Any) -> tuple[Any, Any]:
    """Do ``sums.flat[index] += pair`` in one instruction, where numba takes two."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        two_floats = ir.VectorType(ir.DoubleType(), 2)
        data = context.make_array(sums)(context, builder, arguments[0]).data
        cell = builder.gep(data, [arguments[1]])
        cell = builder.bitcast(cell, two_floats.as_pointer())
        value = two_floats(ir.Undefined)
        for lane in range(2):
            part = builder.extract_value(arguments[2], lane)
            value = builder.insert_element(value, part, ir.IntType(32)(lane))
        builder.store(builder.fadd(builder.load(cell, align=8), value), cell, align=8)
        return context.get_dummy_value()

    return types.void(sums, types.intp, pair), emit


@kernel
def fill_histograms(
    histograms: np.ndarray,
    codes: np.ndarray,
    score: np.ndarray,
    drawn: np.ndarray,
    n_bins: np.ndarray,
    rows: np.ndarray,
    pairs: np.ndarray,
) -> None:
    """Sum the residuals and Hessians of ``rows`` by bin, in each ``drawn`` column.

    The sums of ``pairs`` overwrite ``histograms``, of shape
    ``(len(drawn) + 3, _WIDTH)``. The three spare rows let columns be added four at a
    time.
    """
    histograms, codes, score = _borrow(histograms), _borrow(codes), _borrow(score)

    def bins_of(slot: int) -> np.ndarray:
        column = drawn[min(slot, len(drawn) - 1)]
        return score if column == len(codes) else codes[column]

    def add_four(sums: Any, start: int, four: Any, row: int, pair: complex) -> None:
        for offset in range(4):
            _add_pair(sums, _WIDTH * (start + offset) + four[offset][row], pair)

    for slot in range(len(drawn)):
        for code in range(n_bins[drawn[slot]]):
            histograms[slot, code] = 0
    # Many columns at a time keep the processor busy while each sum is in flight.
    for slot in range(0, len(drawn), 8):
        sums = histograms[slot]
        first = bins_of(slot), bins_of(slot + 1), bins_of(slot + 2), bins_of(slot + 3)
        if slot + 4 >= len(drawn):
            for position in range(len(rows)):
                row = rows[position]
                add_four(sums, 0, first, row, pairs[row])
            break
        rest = (
            bins_of(slot + 4),
            bins_of(slot + 5),
            bins_of(slot + 6),
            bins_of(slot + 7),
        )
        for position in range(len(rows)):
            row = rows[position]
            pair = pairs[row]
            add_four(sums, 0, first, row, pair)
            add_four(sums, 4, rest, row, pair)


@kernel
def _subtract(
    whole: np.ndarray, part: np.ndarray, drawn: np.ndarray, n_bins: np.ndarray
) -> None:
    """Take the histograms ``part`` of the ``drawn`` columns off those of ``whole``."""
    for slot in range(len(drawn)):
        for code in range(np.uint64(n_bins[drawn[slot]])):
            _add_pair(whole, _WIDTH * slot + np.int64(code), -part[slot, code])


@kernel
def _split_score(side: complex, total: complex, l2: float, min_hessian: float) -> float:
    """Return the score of a split into two leaves: the sum of their R² / (H + l2).

    ``side`` holds the sums R + Hi of one leaf's residuals and Hessians, and ``total``
    the sums of both leaves. The score is 0 if either H is below ``min_hessian``.
    """
    rest = total - side
    left, right = side.imag + l2, rest.imag + l2
    split_score = (side.real * side.real * right + rest.real * rest.real * left) / (
        left * right
    )
    return split_score if min(side.imag, rest.imag) >= min_hessian else 0.0


@kernel
def split_ordered(
    sums: np.ndarray,
    n_values: int,
    sign: int,
    total: complex,
    l2: float,
    min_hessian: float,
    to_beat: float,
    chosen: np.ndarray,
) -> float:
    """Find the best threshold split of a numeric column, from its histogram ``sums``.

    The bins of the low side are marked in ``chosen``. The bin of missing values, at
    ``n_values``, may join either side. Return the split's score, or 0 if none is above
    ``to_beat``. If ``sign`` is 1 or -1, the leaf values must rise or fall with the
    column.
    """
    best, best_stop, best_missing = to_beat, np.int64(0), 0
    # With sizes H + l2 of ``left`` and ``size - left``, a split's score is
    # mean² · size + (R - mean · left)² · size / (left · (size - left)).
    # So most bins can be seen to lose in a few steps, without dividing.
    size = total.imag + 2 * l2
    mean, nearly = total.real / size, (1 + _TIE_FACTOR) / 2 / size
    bar = best * nearly - mean * mean
    for with_missing in range(len(sums) - n_values + 1):
        side = sums[n_values] if with_missing else 0j
        for code in range(np.uint64(n_values)):
            side += sums[code]
            left = side.imag + l2
            excess = side.real - mean * left
            if excess * excess > bar * left * (size - left):
                split_score = _split_score(side, total, l2, min_hessian)
                rest = total - side
                rise = sign * (rest.real * left - side.real * (rest.imag + l2))
                if split_score > best * _TIE_FACTOR and (
                    rise >= 0 or code + 1 == n_values
                ):
                    best, bar = split_score, split_score * nearly - mean * mean
                    best_stop = np.int64(code) + 1
                    best_missing = with_missing
    for code in range(len(sums) if best_stop else 0):
        chosen[code] = code < best_stop if code < n_values else best_missing
    return best if best_stop else 0.0


@kernel
def split_unordered(
    sums: np.ndarray,
    total: complex,
    l2: float,
    min_hessian: float,
    smooth: float,
    chosen: np.ndarray,
) -> float:
    """Find a good split of a categorical column, from its histogram ``sums``.

    The categories whose mean residual is past a threshold are marked in ``chosen``, and
    the split's score is returned. The threshold moves to half-way between the two
    sides, as in 2-means, which needs no sorting. ``smooth`` shrinks small categories
    towards the overall mean.
    """
    mean = total.real / (total.imag + 1e-300)
    best, best_threshold, best_sign, threshold = 0.0, 0.0, 1.0, mean
    for _ in range(3):
        sign = 1.0 if threshold >= mean else -1.0
        side = 0j
        for code in range(len(sums)):
            excess = (
                sums[code].real + smooth * mean - threshold * (sums[code].imag + smooth)
            )
            side += sums[code] if sign * excess > 1e-9 else 0j
        split_score = _split_score(side, total, l2, min_hessian)
        if not split_score > best * _TIE_FACTOR:
            break
        best, best_threshold, best_sign = split_score, threshold, sign
        rest = total - side
        threshold = (side.real / side.imag + rest.real / rest.imag) / 2
    for code in range(len(sums)):
        excess = (
            sums[code].real
            + smooth * mean
            - best_threshold * (sums[code].imag + smooth)
        )
        chosen[code] = best_sign * excess > 1e-9
    return best


@kernel
def best_split(
    histograms: np.ndarray,
    drawn: np.ndarray,
    n_bins: np.ndarray,
    n_ordered: np.ndarray,
    signs: np.ndarray,
    total: complex,
    settings: TreeSettings,
    members: np.ndarray,
    chosen: np.ndarray,
) -> tuple[float, int, complex]:
    """Find the best split of one leaf, from its histograms of the ``drawn`` columns.

    Return the gain, the column's position in ``drawn`` (-1 if no split gains), and the
    sums of the rows that move to the new leaf. Their bins are written to the bit set
    ``members``. ``chosen`` is scratch.
    """
    histograms, members, chosen = _borrow(histograms), _borrow(members), _borrow(chosen)
    l2, min_hessian, smooth = (
        settings.l2,
        settings.min_hessian,
        settings.category_smoothing,
    )
    unsplit = total.real * total.real / (total.imag + l2)
    best, best_slot, moved = 1e-9, -1, 0j
    if total.imag * _TIE_FACTOR < 2 * min_hessian:  # too light for two leaves
        return 0.0, best_slot, moved
    for slot in range(len(drawn)):
        column = drawn[slot]
        sums = histograms[slot, : n_bins[column]]
        if n_ordered[column]:
            split_score = split_ordered(
                sums, n_ordered[column], signs[column], total, l2, min_hessian,
                unsplit + best, chosen,
            )  # fmt: skip
            by_chance = 0.0
        else:
            split_score = split_unordered(sums, total, l2, min_hessian, smooth, chosen)
            if split_score - unsplit <= best:
                continue
            # Noise alone splits many categories well, so each has a penalty.
            n_categories = 0.0
            for code in range(len(sums)):
                n_categories += sums[code].imag / (sums[code].imag + 0.1)
            by_chance = settings.category_penalty * max(n_categories - 2, 0.0)
        gain = split_score - unsplit - by_chance
        if split_score > 0 and gain > best + (_TIE_FACTOR - 1) * split_score:
            best, best_slot = gain, slot
            for byte in range((len(sums) + 7) // 8):
                members[byte] = _pack_marks(_word(chosen, byte))
    if best_slot < 0:
        return 0.0, best_slot, moved
    n_codes = n_bins[drawn[best_slot]]
    for code in range(n_codes):
        moved += histograms[best_slot, code] if _is_member(members, code) else 0j
    # The lighter side moves, since only its histograms need a pass.
    flip = moved.imag * _TIE_FACTOR > total.imag / 2
    for byte in range(32):
        in_use = (1 << min(max(n_codes - 8 * byte, 0), 8)) - 1
        members[byte] = (~members[byte] if flip else members[byte]) & in_use
    return best, best_slot, total - moved if flip else moved


@kernel
def _update_monotonic_bounds(
    limits: np.ndarray,
    totals: np.ndarray,
    parent: int,
    child: int,
    child_is_above: int,
    l2: float,
) -> None:
    """Bound the values of the two leaves of a split, to keep the tree monotonic.

    ``limits[leaf]`` holds a lower and an upper bound, and is updated in place. Each
    leaf and its descendants stay on their own side of the mean of the two values, as in
    XGBoost and scikit-learn. ``child_is_above`` is 1 or -1, or 0 for no constraint.
    """
    low, high = limits[parent, 0], limits[parent, 1]
    limits[child, 0], limits[child, 1] = low, high
    if child_is_above:
        middle = 0.0
        for leaf in parent, child:
            middle += (
                min(max(totals[leaf].real / (totals[leaf].imag + l2), low), high) / 2
            )
        limits[child if child_is_above > 0 else parent, 0] = middle
        limits[parent if child_is_above > 0 else child, 1] = middle


@kernel
def grow_trees(
    codes: np.ndarray,
    score: np.ndarray,
    n_bins: np.ndarray,
    n_ordered: np.ndarray,
    signs: np.ndarray,
    pairs: np.ndarray,
    draws: np.ndarray,
    settings: TreeSettings,
    parents: np.ndarray,
    columns: np.ndarray,
    members: np.ndarray,
    values: np.ndarray,
) -> np.ndarray:
    """Boost best-first trees on the first ``len(pairs)`` rows.

    Return the trees' sum on all rows. Tree t reads the columns ``draws[t]``. The trees
    are written to the last four arguments. After each tree, the residuals in ``pairs``
    fall by Hessian × leaf value, as in a quadratic approximation of the loss.
    """
    codes, score, draws = _borrow(codes), _borrow(score), _borrow(draws)
    n_bins, n_ordered, signs = _borrow(n_bins), _borrow(n_ordered), _borrow(signs)
    n_train, n_leaves = len(pairs), values.shape[1]
    change = np.zeros(len(score))
    leaves = np.empty(len(score), np.uint8)
    all_rows, rows = np.empty(n_train, np.uint32), np.empty(n_train + 1, np.uint32)
    marks = np.zeros((n_train + 63) // 64 * 64, np.uint8)
    histograms = np.empty((n_leaves, draws.shape[1] + 3, _WIDTH), np.complex128)
    totals, moved = np.empty(n_leaves, np.complex128), np.empty(n_leaves, np.complex128)
    gains, slots = np.empty(n_leaves), np.empty(n_leaves, np.int64)
    candidates, chosen = np.empty((n_leaves, 32), np.uint8), np.empty(256, np.uint8)
    limits = np.empty((n_leaves, 2))
    for row in range(n_train):
        all_rows[row] = row
    for tree in range(len(values)):
        drawn = draws[tree]
        for row in range(len(leaves)):
            leaves[row] = 0
        fill_histograms(histograms[0], codes, score, drawn, n_bins, all_rows, pairs)
        totals[0], limits[0, 0], limits[0, 1] = 0, -np.inf, np.inf
        for code in range(n_bins[drawn[0]]):
            totals[0] += histograms[0, 0, code]
        n_grown, parent = np.int64(1), np.int64(0)
        while n_grown < n_leaves:
            for leaf in range(n_grown):
                if leaf == parent or leaf == n_grown - 1:
                    gains[leaf], slots[leaf], moved[leaf] = best_split(
                        histograms[leaf], drawn, n_bins, n_ordered, signs,
                        totals[leaf], settings, candidates[leaf], chosen,
                    )  # fmt: skip
            parent, child = np.int64(0), n_grown
            for leaf in range(1, n_grown):
                if gains[leaf] > gains[parent] * _TIE_FACTOR:
                    parent = np.int64(leaf)
            if gains[parent] <= 0:
                break
            column = drawn[slots[parent]]
            parents[tree, child - 1], columns[tree, child - 1] = parent, column
            for byte in range(32):
                members[tree, child - 1, byte] = candidates[parent, byte]
            bins = score if column == len(codes) else codes[column]
            _move_rows(leaves, bins, candidates[parent], parent, child)
            totals[child] = moved[parent]
            totals[parent] -= moved[parent]
            above = signs[column]
            if above:  # the child has the high values, the low ones, or all or none
                own = candidates[parent]
                above *= np.int64(_is_member(own, n_ordered[column] - 1) - (own[0] & 1))
            _update_monotonic_bounds(limits, totals, parent, child, above, settings.l2)
            n_grown += 1
            if n_grown == n_leaves:
                break
            count = list_rows(leaves[:n_train], child, marks, rows)
            fill_histograms(
                histograms[child], codes, score, drawn, n_bins, rows[:count], pairs
            )
            _subtract(histograms[parent], histograms[child], drawn, n_bins)
        steps = values[tree]
        for leaf in range(n_grown):
            newton = totals[leaf].real / (totals[leaf].imag + settings.l2)
            steps[leaf] = settings.rate * min(
                max(newton, limits[leaf, 0]), limits[leaf, 1]
            )
        for row in range(n_train):
            step, pair = steps[leaves[row]], pairs[row]
            pairs[row] = complex(pair.real - step * pair.imag, pair.imag)
            change[row] += step
        held_out, held_out_change = leaves[n_train:], change[n_train:]
        for row in range(len(held_out)):
            held_out_change[row] += steps[held_out[row]]
    return change
