"""Logits give what their probabilities give, wherever scores are read."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import skmc

EXTREMES = [-np.inf, -1000, -50, -8, 8, 50, 1000, np.inf]


def world(n_columns, n_rows=1200):
    """Return X with logits that miss a group, X with their probabilities, y, names."""
    rng = np.random.default_rng(n_columns)
    shop = rng.integers(0, 3, n_rows)
    logits = rng.normal(0, 1.5, (n_rows, max(n_columns, 2)))
    noisy = logits + rng.gumbel(size=logits.shape)
    noisy[:, -1] += 1.5 * (shop == 0)
    if n_columns == 1:
        logits = logits[:, 1:] - logits[:, :1]
    else:
        logits += rng.normal(0, 30, (n_rows, 1))  # which a softmax ignores
    chances = expit(logits) if n_columns == 1 else softmax(logits, axis=1)
    names = [*"uvw"][:n_columns]
    Z, P = (pd.DataFrame(a, columns=names).assign(shop=shop) for a in (logits, chances))
    return Z, P, noisy.argmax(axis=1), names


def repair(names, **options):
    options = {"auditors": "segments", "random_state": 0} | options
    return skmc.MulticalibratedClassifier(score_column=names, **options)


@pytest.mark.parametrize("n_columns", [1, 2, 3])
def test_an_audit_of_logits_is_that_of_their_probabilities(n_columns):
    Z, P, y, names = world(n_columns)
    found = skmc.audit(Z, y, Z[names], score_scale="logit", random_state=0)
    expected = skmc.audit(P, y, P[names], random_state=0)
    assert found.verdict == "violated" and found.columns == ["shop"]
    pd.testing.assert_frame_equal(found.segments, expected.segments)
    result = skmc.compare(
        Z[["shop"]], y, Z[names], P[names], score_scale=("logit", "outcome")
    )
    assert abs(result.loss_change) < 1e-12


@pytest.mark.parametrize("n_columns", [1, 2, 3])
def test_a_repair_of_logits_is_that_of_their_probabilities(n_columns, tmp_path):
    Z, P, y, names = world(n_columns)
    model = repair(names, score_scale="logit").fit(Z, y)
    expected = repair(names).fit(P, y).predict_proba(P)
    assert np.abs(expected[:, -1] - P[names[-1]]).max() > 0.1
    skmc.save(model, tmp_path / "repair")
    for each in (
        model,
        skmc.load(tmp_path / "repair"),
        pickle.loads(pickle.dumps(model)),
    ):
        assert_allclose(each.predict_proba(Z), expected, atol=1e-9)


def test_extreme_logits_keep_their_order():
    Z, _, y, names = world(1)
    Z.loc[:7, "u"], y[:8] = EXTREMES, np.greater(EXTREMES, 0)
    model = repair(names, score_scale="logit", monotonic_score=True).fit(Z, y)
    p = model.predict_proba(Z[:8].assign(shop=1))[:, 1]
    assert (np.diff(p) >= 0).all() and p[0] < p[3] < 0.05 < 0.95 < p[4] < p[7]
    assert skmc.audit(Z, y, Z["u"], score_scale="logit").verdict == "violated"


def test_a_class_may_be_masked_but_not_all_of_them():
    Z, _, y, names = world(3)
    model = repair(names, score_scale="logit").fit(Z, y)
    new = pd.DataFrame({"u": [-np.inf, np.inf], "v": 1000, "w": -1000, "shop": 1})
    assert_allclose(model.predict_proba(new), [[0, 1, 0], [1, 0, 0]], atol=1e-4)
    with pytest.raises(ValueError, match="for every class, has -inf at position 0"):
        model.predict(new.assign(v=-np.inf, w=-np.inf))
    with pytest.raises(ValueError, match="'v' has NaN"):
        model.predict(new.assign(v=np.nan))


def test_one_logit_may_score_the_first_class():
    Z, P, y, names = world(1)
    labels = np.where(y, "fraud", "honest")
    found = repair(names, classes=["fraud"], score_scale="logit").fit(Z, labels)
    expected = repair(names, classes=["fraud"]).fit(P, labels)
    assert_allclose(found.predict_proba(Z), expected.predict_proba(P), atol=1e-9)


@pytest.mark.parametrize("n_columns", [1, 3])
@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_decision_function_is_read_as_logits(n_columns, is_frozen):
    _, X, y, _ = world(n_columns)
    inner = LogisticRegression()
    if is_frozen:
        inner = FrozenEstimator(inner.fit(X[:400], y[:400]))
    X, y = X[400:], y[400:]
    plain = repair(None, estimator=inner, features=["shop"])
    model = clone(plain).set_params(score_scale="logit").fit(X, y)
    assert_allclose(model.predict_proba(X), plain.fit(X, y).predict_proba(X), atol=1e-9)
    found, expected = (
        skmc.MCAuditor(["shop"], score_scale=scale)(model.estimator_, X, y)
        for scale in ("logit", "outcome")
    )
    assert found == pytest.approx(expected)


def test_soft_labels_and_risks_take_logits():
    Z, P, y, _ = world(1)
    events = pd.DataFrame({"event": y == 1, "time": np.where(y, 1.0, 3.0)})
    options = {"score_column": "u", "auditors": "segments", "random_state": 0}
    for plain, target in (
        (skmc.MulticalibratedRegressor(loss="log_loss", **options), 0.1 + 0.8 * y),
        (skmc.MulticalibratedSurvival(horizon=2, **options), events),
    ):
        model = clone(plain).set_params(score_scale="logit").fit(Z, target)
        assert_allclose(model.predict(Z), plain.fit(P, target).predict(P), atol=1e-9)


def test_tensors_of_logits():
    torch = pytest.importorskip("torch")
    Z, P, y, names = world(3)
    logits = torch.tensor(Z[names].to_numpy(), requires_grad=True)
    found = skmc.audit(Z[["shop"]], y, logits, score_scale="logit")
    assert found.violation == pytest.approx(skmc.audit(P, y, P[names]).violation)
    model = repair([0, 1, 2], score_scale="logit").fit(logits, y)
    assert model.score(logits, y) > 0.6


def test_logits_on_dask():
    Z, P, y, names = world(1)
    # The middle partition's logits all lie between 0 and 1.
    order = np.argsort(Z["u"].to_numpy())
    Z, P = (f.assign(y=y).iloc[order].reset_index(drop=True) for f in (Z, P))
    cuts = [0, *Z["u"].searchsorted([0, 1]), len(Z) - 1]
    Z, P = (dd.from_pandas(f, 1).repartition(divisions=cuts) for f in (Z, P))
    found = skmc.audit(Z[["shop"]], Z["y"], Z["u"], score_scale="logit")
    expected = skmc.audit(P[["shop"]], P["y"], P["u"])
    assert found.violation == pytest.approx(expected.violation)
    model = repair(names, score_scale="logit").fit(Z[["u", "shop"]], Z["y"])
    plain = repair(names).fit(P[["u", "shop"]], P["y"])
    assert_allclose(model.predict_proba(Z).compute(), plain.predict_proba(P).compute())


def test_a_monitor_of_logits(tmp_path):
    Z, P, y, _ = world(1)
    found = skmc.Monitor(score_scale="logit").update(Z[:600], y[:600], Z["u"][:600])
    skmc.save(found, tmp_path / "state")
    found = skmc.load(tmp_path / "state").update(Z[600:], y[600:], Z["u"][600:])
    expected = skmc.Monitor()
    for rows in slice(600), slice(600, None):
        expected.update(P[rows], y[rows], P["u"][rows])
    assert found.alarm_
    pd.testing.assert_frame_equal(found.report().segments, expected.report().segments)


def test_a_learned_audit_masks_rows_by_their_logits():
    Z, P, y, _ = world(1)
    options = {"auditors": "trees", "random_state": 0}
    found = skmc.audit(Z, y, Z["u"], score_scale="logit", **options)
    expected = skmc.audit(P, y, P["u"], **options)
    segment = expected.segments.loc[0, "segment"]
    assert_array_equal(found.mask(segment, Z), expected.mask(segment, P))


@pytest.mark.parametrize("n_columns", [1, 3])
def test_each_mix_up_is_refused_with_the_way_out(n_columns):
    Z, P, y, names = world(n_columns)
    jobs = [
        lambda X, **scale: skmc.audit(X, y, X[names], **scale),
        lambda X, **scale: repair(names, **scale).fit(X, y),
    ]
    if n_columns == 1:
        jobs.append(lambda X, **scale: skmc.Monitor(**scale).update(X, y, X["u"]))
    for job in jobs:
        with pytest.raises(ValueError, match="If the score holds logits, pass .*logit"):
            job(Z)
        with pytest.raises(ValueError, match="leave out score_scale='logit'"):
            job(P, score_scale="logit")
    with pytest.raises(ValueError, match="was said to hold logits"):
        repair(None, estimator=GaussianNB(), score_scale="logit").fit(P, y)


def test_logits_are_refused_for_other_outcomes():
    Z, _, y, _ = world(1)
    amounts, logit = y + np.arange(len(y)) % 7, {"score_scale": "logit"}
    for job in (
        lambda: skmc.audit(Z, amounts, Z["u"], **logit),
        lambda: skmc.audit(Z, y, Z["u"], exposure=np.ones(len(y)), **logit),
        lambda: skmc.Monitor(outcome="count", **logit).update(Z, y, Z["u"]),
        lambda: skmc.MulticalibratedRegressor(score_column="u", **logit).fit(
            Z, amounts
        ),
        lambda: skmc.MulticalibratedIntervals(score_column="u", **logit).fit(Z, y),
    ):
        with pytest.raises(ValueError, match="Logits stand for probabilities"):
            job()


def test_a_monitor_from_before_score_scale_reads_probabilities():
    _, P, y, _ = world(1)
    state = skmc.Monitor().update(P[:600], y[:600], P["u"][:600]).__getstate__()
    del state["score_scale"], state["_options"]["score_scale"]
    old = skmc.Monitor.__new__(skmc.Monitor)
    old.__setstate__(state | {"_skmc_state_version": 2})
    assert old.update(P[600:], y[600:], P["u"][600:]).n_batches_ == 2


def test_very_large_logits_keep_their_order():
    rng = np.random.default_rng(0)
    true = rng.normal(0, 1.5, 4000)
    X, y = pd.DataFrame({"z": 10 * true}), rng.random(4000) < expit(true)
    model = skmc.MulticalibratedClassifier(score_column="z", score_scale="logit")
    model.set_params(random_state=0).fit(X, y)
    found = model.predict_proba(pd.DataFrame({"z": [20.0, 30.0]}))[:, 1]
    assert_allclose(found, expit([2, 3]), atol=0.02)
