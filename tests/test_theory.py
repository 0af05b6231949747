"""The first paper's results, each as a claim that could fail."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skmc import MulticalibratedClassifier, MulticalibratedRegressor, audit, theory
from skmc.losses import LogLoss, ProperLoss, SquaredError
from skmc.theory import JuntaAuditor, JuntaRegressor


def spherical(y, v):
    return 1 - (y * v + (1 - y) * (1 - v)) / np.hypot(v, 1 - v)


LOSSES = [SquaredError(), LogLoss(), ProperLoss(spherical)]


def test_lemma_3_1(rng):
    for _ in range(100):
        y, f, weight = (
            rng.integers(2, size=6),
            rng.uniform(size=6),
            rng.dirichlet(np.ones(6)),
        )
        c = rng.uniform(-3, 3, 6).clip(-1, 1)
        step, beta = (
            theory.correction_step(y, f, c, sample_weight=weight),
            weight @ (c * (y - f)),
        )
        assert_allclose(step.prediction, np.clip(f + beta * c, 0, 1), atol=1e-12)
        assert step.promised_gain == pytest.approx(beta**2)
        assert (
            weight @ (y - step.prediction) ** 2
            <= weight @ (y - f) ** 2 - beta**2 + 1e-12
        )


@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: type(loss).__name__)
def test_theorem_b_4(loss, rng):
    for _ in range(40):
        y, f, c = (
            rng.integers(2, size=4),
            rng.uniform(size=4),
            rng.uniform(-3, 3, 4).clip(-1, 1),
        )
        step = theory.correction_step(y, f, c, loss=loss)
        assert (
            loss(y, step.prediction).mean()
            <= loss(y, f).mean() - step.promised_gain + 1e-9
        )


@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: type(loss).__name__)
def test_lemma_b_2(loss, rng):
    v, t = rng.uniform(0.01, 0.99, 20), rng.normal(size=20)
    for y in (0, 1):
        assert_allclose(
            loss(y, v), loss.psi(loss.dual(v)) - y * loss.dual(v), atol=1e-9
        )
    assert_allclose(loss.psi_gradient(loss.dual(v)), v, atol=1e-9)
    assert_allclose(
        (loss.psi(t + 1e-5) - loss.psi(t - 1e-5)) / 2e-5,
        loss.psi_gradient(t),
        atol=1e-5,
    )


@pytest.mark.parametrize(
    ("loss", "smoothness", "bound"),
    [(SquaredError(), 0.5, 0.25), (LogLoss(), 0.25, math.log(2))],
)
def test_numerical_constants_match_the_closed_forms(loss, smoothness, bound):
    for each in (loss, ProperLoss(loss)):
        assert_allclose([each.smoothness, each.bound], [smoothness, bound], rtol=1e-4)


def test_an_improper_loss_is_refused():
    with pytest.raises(ValueError, match="not strictly proper"):
        ProperLoss(lambda y, v: np.abs(y - v))


def test_a_users_loss_repairs(gap, fresh):
    model = MulticalibratedClassifier(
        score_column="score", loss=LOSSES[2], random_state=0
    ).fit(gap.data, gap.target)
    error = model.predict_proba(fresh.data)[:, 1] - fresh.probability
    assert abs(error[fresh.in_subgroup].mean()) < 0.06


def test_the_bounds_of_theorems_1_2_1_3_b_5_and_b_6():
    counts = [
        theory.max_unlucky_sizes(3, 0.1, loss=loss, networks=n)
        for loss in LOSSES[:2]
        for n in (False, True)
    ]
    assert_allclose(counts, [30, 50, 30 * math.log(2), 40 * math.log(2)])
    assert_allclose(
        [theory.violation_bound(0.01, 0.03, loss=loss) for loss in LOSSES[:2]],
        [0.2, 0.02**0.5],
    )


def test_a_sparse_curve_never_contradicts_the_whole_one(rng):
    losses = np.sort(rng.uniform(size=60) ** 3)[::-1]
    whole = theory.unlucky_sizes(range(60), losses, 3, 0.05).set_index("n_nodes")[
        "status"
    ]
    assert (whole[:57] == "unlucky").tolist() == (
        losses[:-3] - losses[3:] > 0.05
    ).tolist()
    assert (whole == "unlucky").sum() <= theory.max_unlucky_sizes(3, 0.05)
    kept = rng.permutation(57)[:25]
    sparse = theory.unlucky_sizes(kept, losses[kept], 3, 0.05).set_index("n_nodes")[
        "status"
    ]
    known = sparse[sparse != "unknown"]
    assert 0 < len(known) < 25 and (known == whole[known.index]).all()


def test_juntas_match_a_group_by_over_every_set(rng):
    X, y, w = (
        pd.DataFrame(rng.choice(list("abc"), (200, 5))),
        rng.normal(size=200),
        rng.uniform(size=200),
    )
    losses, violations = [], []
    for columns in itertools.combinations(range(5), 2):
        sums, weights = (
            pd.Series(v).groupby([X[c] for c in columns]) for v in (w * y, w)
        )
        losses.append(
            np.average(
                (y - sums.transform("sum") / weights.transform("sum")) ** 2, weights=w
            )
        )
        violations.append(sums.sum().abs().sum() / w.sum())
    junta, auditor = JuntaRegressor(2).fit(X, y, w), JuntaAuditor(2).fit(X, y, w)
    assert_allclose(
        [junta.loss_, np.average((y - junta.predict(X)) ** 2, weights=w)], min(losses)
    )
    assert_allclose(
        [auditor.violation_, np.average(y * auditor.predict(X), weights=w)],
        max(violations),
    )
    assert junta.predict([["z"] * 5]) == pytest.approx(np.average(y, weights=w))


@pytest.mark.parametrize("k", [1, 2])
def test_theorems_1_4_and_3_3_on_a_small_cube(k, rng):
    X = theory.majority_distribution(5)[0]
    y, weight = (
        rng.uniform(size=32) < 0.5 + 0.4 * X[:, 0] * X[:, 1],
        rng.dirichlet(np.ones(32)),
    )
    juntas = [JuntaRegressor(n).fit(X, y, weight) for n in range(6 + k)]
    loss = np.array([junta.loss_ for junta in juntas])
    violation = np.array(
        [JuntaAuditor(k).fit(X, y - j.predict(X), weight).violation_ for j in juntas]
    )
    assert (violation[:-k] ** 2 <= loss[:-k] - loss[k:] + 1e-12).all()
    for alpha in (0.01, 0.03, 0.1, 0.2):
        assert (violation > alpha**0.5).sum() <= k / alpha
        assert violation[np.argmin(loss + alpha * np.arange(6 + k) / k)] <= alpha**0.5


def test_a_junta_search_too_large_is_refused_with_its_size():
    with pytest.raises(ValueError, match=f"{math.comb(60, 10):,} sets"):
        JuntaRegressor(10).fit(np.zeros((5, 60)), np.zeros(5))


def test_a_junta_auditor_audits_and_repairs(gap, fresh):
    options = {"auditors": JuntaAuditor(2), "random_state": 0}
    model = MulticalibratedRegressor(
        score_column="score", features=["sex", "region"], **options
    ).fit(gap.data, gap.target)
    before, after = (
        audit(fresh.data, fresh.target, p, subgroups=["sex", "region"], **options)
        for p in (fresh.data["score"], model.predict(fresh.data))
    )
    assert before.verdict == "violated" and after.violation < before.violation / 2


@pytest.mark.parametrize("m", [1, 3, 7])
def test_majority_closed_forms_match_enumeration(m):
    X, y = theory.majority_distribution(m)
    for n in range(m + 1):
        junta = JuntaRegressor(n).fit(X, y)
        assert theory.majority_junta_loss(n, m) == pytest.approx(junta.loss_)
        votes = np.where(X[:, :n].sum(axis=1) > 0, 1, -1)
        assert theory.majority_correlation(n, m) == pytest.approx(
            np.mean(votes * (2 * y - 1)), abs=1e-12
        )
        for k in range(m + 1):
            expected = JuntaAuditor(k).fit(X, y - junta.predict(X)).violation_
            assert theory.majority_junta_violation(n, k, m) == pytest.approx(
                expected, abs=1e-12
            )


def test_a_majority_sample_follows_the_closed_form():
    X, y = theory.majority_distribution(101, 20_000, random_state=0)
    assert np.mean(X[:, 0] * (2 * y - 1)) == pytest.approx(
        theory.majority_correlation(1, 101), abs=0.025
    )


@pytest.mark.parametrize(("k", "m"), [(1, 1), (1, 301), (3, 9), (7, 501)])
def test_lemmas_4_3_and_4_4(k, m):
    assert theory.majority_correlation(k, m) > 2 / math.pi * math.sqrt(k / m)
    for n in (0, (m - k) // 2, m - k):
        assert theory.majority_junta_violation(n, k, m) > math.sqrt(k / m) / math.pi


def test_lemmas_4_3_and_4_4_need_an_odd_k():
    assert theory.majority_correlation(2, 301) < 2 / math.pi * math.sqrt(2 / 301)
    assert theory.majority_junta_violation(0, 2, 301) < math.sqrt(2 / 301) / math.pi


@pytest.mark.parametrize("k", [1, 2, 3, 4])
@pytest.mark.parametrize("alpha", [1 / (4 * math.pi**2), 0.005])
def test_theorem_4_2(k, alpha):
    case = theory.junta_lower_bound(k, alpha)
    n_failing = sum(
        theory.majority_junta_violation(n, k, case.m) > alpha**0.5
        for n in range(case.m + 1)
    )
    assert case.bound <= case.n_sizes <= n_failing <= theory.max_unlucky_sizes(k, alpha)
