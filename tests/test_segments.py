"""Audits and repairs share one ``Segment``, and one binning."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skmc import MulticalibratedRegressor, audit
from skmc._binning._coding import MAX_BINS, fine_coding, group_coding
from skmc._binning._counts import count_values
from skmc._frames._columns import read_column
from skmc._frames._partitions import InMemory
from skmc._segments import (
    Condition,
    Segment,
    count_shared_rows,
    groups_of,
    segment_tables,
)


def random_segment(rng):
    def bounds():
        return tuple(np.sort(rng.choice(7, 2, replace=False)).tolist())

    columns = np.flatnonzero(rng.integers(2, size=3)).tolist()
    return Segment(tuple(Condition(c, *bounds()) for c in columns), bounds())


def test_tables_add_up_what_each_segment_gives_its_own_rows(rng):
    segments = [random_segment(rng) for _ in range(60)]
    values = rng.normal(size=60)
    *codes, scores = rng.integers(8, size=(4, 500), dtype=np.uint8)
    expected = values @ [each.rows(codes, scores) for each in segments]
    found = sum(table(codes, scores) for table in segment_tables(segments, values))
    assert_allclose(found, expected, atol=1e-12)
    assert [Segment.from_numbers(each.to_numbers()) for each in segments] == segments


@pytest.mark.parametrize(
    ("scores", "words"),
    [
        ((0, 3), ""),
        ((0, 1), ", scores up to 0.2"),
        ((1, 2), ", scores above 0.2 and up to 0.5"),
        ((2, 256), ", scores above 0.5"),
    ],
)
def test_a_range_of_scores_in_words(scores, words):
    assert Segment((), scores).describe([], [0.2, 0.5]) == f"all rows{words}"


@pytest.mark.parametrize("digits", [-1, 0, 1, 5])
@pytest.mark.parametrize("share_of_zeros", [0, 0.6, 1])
def test_fine_bins_have_the_groups_of_an_audit(digits, share_of_zeros, rng):
    values = rng.lognormal(2, 0.7, 3000).round(digits)
    values[rng.uniform(size=3000) < share_of_zeros] = 0
    values[:20] = np.nan
    counts = count_values(read_column(values), None)
    fine, coarse = fine_coding("x", counts), group_coding("x", counts, 100)
    new = read_column(np.append(values, rng.uniform(-5, 100, 3000)))
    assert fine.n_values <= MAX_BINS
    for ours, theirs in zip(groups_of(0, fine), groups_of(0, coarse), strict=True):
        assert fine.describe(*ours[1:]) == coarse.describe(*theirs[1:])
        assert_array_equal(
            ours.rows([fine.encode(new)]), theirs.rows([coarse.encode(new)])
        )


def test_repair_groups_patches_the_segments_that_an_audit_lists(rng):
    X = pd.DataFrame(
        {
            "income": rng.lognormal(10, 0.5, 20_000),
            "town": rng.choice(["a", "b", "c"], 20_000),
            "score": rng.uniform(size=20_000),
        }
    )
    in_gap = (X["town"] == "b") & X["income"].between(20_000, 25_000)
    y = X["score"] + in_gap + rng.normal(size=20_000)
    columns = ["income", "town"]
    report = audit(X, y, X["score"], subgroups=columns)
    model = MulticalibratedRegressor(
        score_column="score", repair_groups=columns, max_rounds=0, random_state=0
    ).fit(X, y)
    codings = model._repair.features.codings
    patched = {
        Segment(segment.conditions).describe(codings)
        for chain in model._repair.chains
        for segment in chain[-1].corrections[0].segments
    }
    assert report.segments.loc[0, "segment"] in patched
    assert patched <= {*report.segments["segment"], *report.folded["segment"]}
    assert audit(X, y, model.predict(X), subgroups=columns).verdict != "violated"


def test_audits_and_repairs_agree_on_what_is_an_id(rng):
    X = pd.DataFrame(
        {
            "name": [f"n{number % 60}" for number in range(100)],
            "town": [f"t{number % 25}" for number in range(100)],
        }
    )
    y = rng.normal(size=100)
    assert MulticalibratedRegressor().fit(X, y).features_ == ["town"]
    assert "as ids or free text: 'name'." in audit(X, y, np.zeros(100)).notes[0]


@pytest.mark.parametrize("has_cases", [False, True])
def test_shared_rows_are_those_in_both_segments(has_cases, rng):
    codes = rng.integers(7, size=(3, 140_001), dtype=np.uint8)
    segments = [Segment(), *(Segment(random_segment(rng).conditions) for _ in range(9))]
    weight = np.ones(codes.shape[1])
    cases = rng.integers(1, 100, len(weight)) if has_cases else None
    rows = InMemory(SimpleNamespace(codes=codes, weight=weight, counts=cases))
    inside = np.array(
        [each.rows(codes, np.zeros(codes.shape[1])) for each in segments], int
    )
    counts = count_shared_rows(SimpleNamespace(rows=rows), segments[:4], segments)
    assert_array_equal(counts, inside[:4] * (cases if has_cases else 1) @ inside.T)
