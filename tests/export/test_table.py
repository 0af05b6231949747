"""Recompute predictions from the table alone, as the user guide says to."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit, softmax

from skmc.export import to_table
from tests._tools import mostly_slow
from tests.export.worlds import (
    CASES,
    RATE_TABLES,
    TOWN,
    fitted,
    predictions,
    repair,
    world,
)

READABLE = [
    case
    for case, (_, options) in CASES.items()
    if "auditors" in options and case not in RATE_TABLES
]
LINKS = {
    "identity link": (np.positive, np.positive),
    "log link": (np.log, np.exp),
    "logit link": (logit, expit),
    "softmax link": (np.log, lambda z: softmax(z, axis=0)),
}


def holds(condition, X):
    inside = np.ones(len(X), bool)
    for words in condition.split(" and ") if condition != "all rows" else ():
        pattern = r"(?:(\S+) ≤ )?(.+?) (=|<|≥|is missing|is not missing) ?(.*)"
        low, name, relation, value = re.fullmatch(pattern, words, re.DOTALL).groups()
        cells = X[name]
        if "missing" in relation:
            inside &= cells.isna() ^ ("not" in relation)
        elif relation == "=":
            inside &= cells.notna() & (cells.astype(object).map(str) == value)
        else:
            inside &= cells < float(value) if relation == "<" else cells >= float(value)
            inside &= cells >= float(low or "-inf")
    return inside


def after_step(rows, z, now, X):
    """Return one class's z after the rows of one step."""
    sums = dict.fromkeys(["offset", "trend", "trend score", "stretch", "centre"], 0)
    new = z
    for row in rows.itertuples():
        on = holds(row.condition, X) & ~(now < row.score_from) & ~(now >= row.score_to)
        if row.kind == "line":
            new = np.where(on, row.slope * z + row.offset, new)
        else:
            number = np.nansum([row.offset, row.slope, row.value])
            sums[row.kind] += on * (np.log(number) if row.kind == "stretch" else number)
    stretch = np.clip(np.exp(sums["stretch"]), 1 / 20, 20)
    new = sums["centre"] + (new - sums["centre"]) * stretch
    return new + sums["offset"] + sums["trend"] * sums["trend score"]


def recomputed(table, X):
    classes = [*"abc"] if "class" in table else ["score"]
    p = X[classes].to_numpy().T

    def of(rows, label):
        return rows[rows["class"] == label] if "class" in table else rows

    shared = table[table.chain.isna() & table.step.notna()]
    if len(ranks := shared[shared.kind == "rank"]):
        maps = [of(ranks, label) for label in classes]
        p = np.array(
            [np.interp(s, m.score_from, m.value) for s, m in zip(p, maps, strict=True)]
        )
    p = p / p.sum(axis=0) if "class" in table else p
    for row in shared.fillna({"score_from": -np.inf, "score_to": np.inf}).itertuples():
        if row.kind in LINKS:
            link, inverse = LINKS[row.kind]
            ends = []
            for _, chain in table.groupby("chain"):
                z = link(p)
                for _, rows in chain.groupby("step"):
                    steps = zip(classes, z, inverse(z), strict=True)
                    z = np.array(
                        [after_step(of(rows, c), *own, X) for c, *own in steps]
                    )
                ends.append(z)
            p = inverse(np.mean(ends, axis=0))
        p = {
            "constant": p * 0 + row.value,
            "line": row.slope * p + row.offset,
            "limits": p.clip(row.score_from, row.score_to),
            "round": np.floor(p + 0.5),
            "total": p * row.factor,
        }.get(row.kind, p)
    return p.T


@pytest.mark.parametrize("case", mostly_slow(READABLE, READABLE[::2]))
def test_the_table_gives_the_predictions(case):
    X, _ = world(CASES[case][0], 100, 1)
    X["age"] += np.linspace(-3, 3, 100)
    model = fitted(case)
    assert_allclose(recomputed(to_table(model), X), predictions(model, X), atol=1e-9)


def test_stand_ins_give_the_prediction_of_an_unseen_level():
    model, X = fitted("bounded amount"), world("amount", 1, 1)[0]
    table = to_table(model)
    rows = table[(table.kind == "stand-in") & table.condition.str.startswith(TOWN)]
    levels = [condition.partition(" = ")[2] or None for condition in rows.condition]
    each = recomputed(table, pd.concat(X.assign(**{TOWN: level}) for level in levels))
    assert_allclose(rows.value @ each, model.predict(X.assign(**{TOWN: "Nowhere"})))


def test_a_factor_is_its_offset_on_the_scale_of_the_prediction():
    offsets = to_table(fitted("tariff")).query("kind == 'offset'")
    assert_allclose(np.log(offsets.factor), offsets.offset, atol=1e-12)
    assert to_table(fitted("bounded amount")).factor.isna().all()


def test_cuts_between_whole_numbers_are_short(rng):
    X = pd.DataFrame({"seats": rng.choice(range(-41, 90, 2), 3000), "score": 0.0})
    table = to_table(repair("amount", auditors="linear").fit(X, rng.normal(X.seats)))
    cuts = re.findall(r"< (\S+)", " ".join(table.condition))
    assert len(cuts) > 60 and all(re.fullmatch(r"-?\d+", cut) for cut in cuts)


def test_rare_levels_are_listed():
    shops = list(itertools.chain(range(300), *[range(250)] * 9))
    X = pd.DataFrame({"shop": pd.Categorical(shops), "score": 0.0})
    table = to_table(repair("amount", auditors="linear").fit(X, np.sin(shops) + 1))
    rare = table.condition[table.kind == "rare level"]
    assert rare.tolist() == [f"shop = {shop}" for shop in range(250, 300)]


@pytest.mark.parametrize("auditors", ["linear", "segments"])
def test_bands_give_the_prediction_of_each_id(auditors):
    rng = np.random.default_rng(0)
    shops = np.arange(6000) % 600
    X = pd.DataFrame({"shop": [f"s{shop}" for shop in shops], "score": 0.0})
    y = rng.normal(rng.normal(size=600)[shops])
    model = repair("amount", auditors=auditors, ensemble=False).fit(X, y)
    table = to_table(model)
    bands = table[table.kind == "band"]
    assert len(bands) == 600 and not any(table.kind == "stand-in")
    X = X[:600].copy()
    X.loc[:1, "shop"] = "new", None
    band_of = dict(zip(bands.condition, bands.value.map("{:.0f}".format), strict=True))
    X["band"] = ("shop = " + X.shop).map(band_of)
    table["condition"] = table.condition.str.replace("shop is in band", "band =")
    expected = predictions(model, X[["shop", "score"]])
    assert_allclose(recomputed(table, X), expected, atol=1e-9)


def test_trees_are_refused():
    with pytest.raises(ValueError, match="auditors='segments' or 'linear'"):
        to_table(fitted("binary trees"))
