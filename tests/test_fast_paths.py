"""Fast ways to read text and to score a column, against slow and obvious twins."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skmc import MulticalibratedRegressor
from skmc._dataset._late_columns import held_out_frequency, log_losses
from skmc._frames._table import Table
from skmc._frames._text import factorize_arrow, factorize_objects

WORDS = {
    "short": ["", "a", "b", "ab", "é", "日本語", None],
    "each length": ["x" * n for n in range(40)],
    "one letter apart": ["x" * n + "y" + "x" * (29 - n) for n in range(30)],
    "few apart in the middle": [f"the same start {n} the same end" for n in range(9)],
    "many apart in the middle": [f"the same start {n} the same end" for n in range(99)],
    "many": [f"id{n}" for n in range(900)],
    "only empty": [""],
    "only missing": [None],
}


def draw(words, rng, n_rows=3000):
    return np.array(words, object)[rng.integers(len(words), size=n_rows)]


def assert_factorizes(found, cells):
    categories = [each for each in dict.fromkeys(cells) if each is not None]
    code_of = {each: code for code, each in enumerate(categories)}
    assert list(found[1]) == categories
    assert_array_equal(found[0], [code_of.get(each, -1) for each in cells])


@pytest.mark.parametrize("words", WORDS)
def test_arrow_text_is_numbered_by_first_appearance(words, rng):
    cells = draw(WORDS[words], rng)
    whole = pa.array(cells, pa.large_string())
    for chunks, expected in [
        ([whole], cells),
        ([whole[13:1500]], cells[13:1500]),
        ([whole[:700], whole[700:]], cells),
        ([whole.cast(pa.string())], cells),
    ]:
        assert_factorizes(factorize_arrow(pa.chunked_array(chunks)), expected)


@pytest.mark.parametrize("words", WORDS)
def test_equal_strings_match_whatever_their_addresses(words, rng):
    copies = [each and each.encode().decode() for each in WORDS[words]]
    for pool in WORDS[words], WORDS[words] + copies:
        cells = draw(pool, rng)
        for rows in cells, cells[::-3]:
            assert_factorizes(factorize_objects(rows), rows)


@pytest.mark.parametrize("n_rows", [150, 1000, 60_000])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_polars_text_is_read_alike_at_any_size(n_rows, dtype, rng):
    cells = draw(WORDS["short"], rng, n_rows)
    column = Table(pl.DataFrame({"a": pl.Series(cells.tolist(), dtype=dtype)})).column(
        0
    )
    assert_factorizes((column.codes, column.categories), cells)


def test_a_line_alone_still_checks_the_columns(rng):
    X = pd.DataFrame({"town": draw(["a", "b"], rng), "score": rng.normal(size=3000)})
    model = MulticalibratedRegressor(score_column="score", max_rounds=0, random_state=0)
    model.fit(X, 2 * X["score"] + rng.normal(size=3000))
    assert_array_equal(model.predict(X.assign(town="new")), model.predict(X))
    with pytest.raises(ValueError, match="values of another type"):
        model.predict(X.assign(town=1.5))


def test_frequencies_come_from_the_other_folds(rng):
    fold, bins = rng.integers(5, size=200), rng.integers(30, size=200)
    label, prior = rng.random(200) < 0.3, rng.random(200)
    others = (bins[:, None] == bins) & (fold[:, None] != fold)
    expected = ((others & label).sum(axis=1) + prior) / (others.sum(axis=1) + 1)
    assert_allclose(held_out_frequency(fold, label, bins, prior), expected)


def test_log_losses_are_sums_of_logarithms(rng):
    label = np.append(rng.random(100) < 0.5, np.ones(100, bool))
    chance = np.append(rng.random(150), np.zeros(50))  # sure, and wrong
    own = np.where(label, chance, 1 - chance).clip(1e-12)
    weight = np.where(label, 2.0, 900.0)
    in_all_rows = weight * own / (2 * chance + 900 * (1 - chance))
    expected = -weight @ np.log(in_all_rows), -np.log(own).sum()
    assert_allclose(log_losses(np.array([900.0, 2.0]), label, chance), expected)
