"""Several outputs and several labels, in audits, repairs and networks."""

import json
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer, log_loss
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.svm import LinearSVC
from sklearn.utils import get_tags

import skmc
from skmc import (
    MCAuditor,
    MulticalibratedClassifier,
    MulticalibratedRegressor,
    SizeRegularizedMLPClassifier,
    audit,
)
from tests.neural_network._tools import evaluate, quick

NAMES = ["cost", "share", "days"]
UNITS = np.array([1e6, 0.01, 1.0])


def world(n_rows, seed):
    """Return X, three correlated amounts and labels, and the true mean of each.

    Only the second output depends on a and b together.
    """
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers(2, size=(n_rows, 2)), columns=["a", "b"])
    X["x"] = rng.normal(size=n_rows)
    mean = np.c_[X.x, X.x / 2 + 1.5 * (X.a != X.b) - 0.75, X.a - X.x]
    noise = 0.8 * rng.normal(size=(n_rows, 1)) + 0.6 * rng.normal(size=(n_rows, 3))
    labels = (rng.random((n_rows, 1)) < expit(mean)).astype(int)
    tables = (mean + noise) * UNITS, mean * UNITS, labels, expit(mean)
    return X, *(pd.DataFrame(each, columns=NAMES) for each in tables)


X, Y, MEAN, LABELS, CHANCE = world(2000, 0)
X_NEW, Y_NEW, MEAN_NEW, LABELS_NEW, CHANCE_NEW = world(2000, 1)
BLIND = MEAN.assign(share=X.x / 2 * UNITS[1])


@pytest.fixture(scope="module")
def report():
    return audit(X, Y, BLIND)


def test_an_audit_names_the_output_and_keeps_its_units(report):
    assert report.verdict == "violated"
    violated = report.segments.query("status == 'violated'")
    assert set(violated["output"]) == {"share"}
    alone = audit(X, Y["share"], BLIND["share"])
    assert report.by_output["share"].tolerance == alone.tolerance
    assert_allclose(abs(violated["gap"].iloc[0]), 0.75 * UNITS[1], rtol=0.2)
    first = report.segments.iloc[0]
    assert report.mask(0, X).sum() == report.mask(first["segment"], X).sum() == first.n
    assert "Output 'share'" in repr(report)
    assert "Output 'days'" in report.summary()
    assert report.measures.loc[("days", "all"), "n"] == len(X)
    assert json.loads(report.to_json())["segments"][0]["output"] == "share"
    assert repr(pickle.loads(pickle.dumps(report))) == repr(report)


def test_the_page_and_the_picture_show_every_output():
    report = audit(None, Y, BLIND)
    page = report.to_html()
    assert page.count("<html") == 1
    assert all(f"Output &#39;{name}&#39;" in page for name in NAMES)
    ax = report.plot().ax_
    assert {tick.get_text().split(":")[0] for tick in ax.get_yticklabels()} == {*NAMES}


@pytest.mark.parametrize("auditors", ["segments", "linear"])
def test_p_values_allow_for_all_outputs(auditors):
    off = MEAN.assign(days=MEAN["days"] + 0.12)
    options = {"auditors": auditors, "random_state": 0}
    alone = audit(X, Y["days"], off["days"], **options).p_value
    assert alone < 0.05
    assert_allclose(audit(X, Y, off, **options).p_value, 3 * alone, rtol=0.02)


def test_the_unit_of_an_output_changes_nothing(report):
    other = audit(X, Y * [1, 1000, 1], BLIND * [1, 1000, 1])
    assert_array_equal(other.segments["status"], report.segments["status"])
    assert_allclose(other.segments["p_value"], report.segments["p_value"], rtol=1e-6)
    assert_allclose(other.violation, report.violation)


def test_every_form_of_labels_and_predictions_gives_one_report():
    off = CHANCE.assign(days=CHANCE["days"] * 0.9)
    expected = audit(X, LABELS, off).p_value
    as_list = [np.c_[1 - p, p] for p in off.to_numpy().T]
    for y, y_pred in [
        (LABELS, off[NAMES[::-1]]),
        (LABELS, off[NAMES[::-1]].add_prefix("p_")),
        (sparse.csr_array(LABELS.to_numpy()), as_list),
        (pl.DataFrame(LABELS.astype(bool).to_dict("list")), off.to_numpy().tolist()),
    ]:
        found = audit(X, y, y_pred)
        assert_allclose(found.p_value, expected)
    assert found.error_rates(0.5).index.names == ["output", "group"]
    with pytest.raises(ValueError, match="3 outputs .* but y_pred has 2"):
        audit(X, LABELS, off[NAMES[:2]])
    with pytest.raises(ValueError, match="'share' would predict 'cost'"):
        audit(X, LABELS, off.set_axis(["share", "other", "days"], axis=1))


def test_one_hot_classes_are_classes():
    scores = CHANCE.div(CHANCE.sum(axis=1), axis=0)
    classes = pd.Series(np.random.default_rng(0).choice(NAMES, len(X)))
    found = audit(X, pd.get_dummies(classes), scores)
    assert found.outcome == "multiclass"
    assert_allclose(found.violation, audit(X, classes, scores).violation)


def test_one_output_in_x_does_not_give_the_others_away():
    whole = pd.concat([X, Y, MEAN.add_prefix("p_")], axis=1)
    found = audit(whole, Y, MEAN, max_depth=1)
    assert found.verdict != "violated"
    assert not {*NAMES} & {*found.columns}
    model = MulticalibratedRegressor(score_column=[*whole][-3:], max_rounds=0)
    assert not {*NAMES} & {*model.fit(whole, Y).features_}


def test_the_scorer_weighs_outputs_alike():
    model = Ridge().fit(X, Y)
    score = MCAuditor()(model, X_NEW, Y_NEW)
    assert_allclose(score, -MCAuditor().report(model, X_NEW, Y_NEW).violation)
    assert_allclose(score, MCAuditor()(Ridge().fit(X, Y / UNITS), X_NEW, Y_NEW / UNITS))
    by_list, by_array = (
        MCAuditor()(wrap(LogisticRegression()).fit(X, LABELS), X_NEW, LABELS_NEW)
        for wrap in (MultiOutputClassifier, OneVsRestClassifier)
    )
    assert_allclose(by_list, by_array)


@pytest.mark.slow
@pytest.mark.parametrize("of_labels", [False, True])
def test_true_predictions_seldom_raise_an_alarm(of_labels):
    worlds = (world(600, seed) for seed in range(200))
    p_values = [audit(w[0], *w[3:] if of_labels else w[1:3]).p_value for w in worlds]
    assert np.mean(np.array(p_values) < 0.05) <= 0.05


class CountedRidge(Ridge):
    n_fits = 0

    def fit(self, X, y):
        CountedRidge.n_fits += 1
        return super().fit(X, y)


def test_each_output_is_repaired_as_it_would_be_alone(tmp_path):
    CountedRidge.n_fits = 0
    model = MulticalibratedRegressor(CountedRidge(), random_state=0).fit(X, Y)
    assert CountedRidge.n_fits == model.cv + 1
    found = model.predict(X_NEW)
    alone = MulticalibratedRegressor(Ridge(), random_state=0).fit(X, Y["share"])
    assert_allclose(found[:, 1], alone.predict(X_NEW), atol=1e-9)
    assert (np.square((found - MEAN_NEW) / UNITS).mean() < 0.1).all()  # Ridge: 0.56
    assert_array_equal([*model.staged_predict(X_NEW)][-1], found)
    change = (found - model.estimator_.predict(X_NEW))[:5, 1]
    assert_allclose(model.explain(X_NEW[:5])["share"].sum(axis=1), change)
    assert_array_equal(model.predict(dd.from_pandas(X_NEW, 2)).compute(), found)
    skmc.save(model, tmp_path / "repair.skmc")
    loaded = skmc.load(tmp_path / "repair.skmc", model.estimator_)
    for other in loaded, pickle.loads(pickle.dumps(model)):
        assert_array_equal(other.predict(X_NEW), found)
        assert other.summary() == model.summary()
    with pytest.raises(ValueError, match="cannot be exported"):
        skmc.export.to_table(model)


def test_score_columns_go_with_their_outputs_and_an_exposure():
    years = np.resize([0.5, 2], len(X))
    scored = pd.concat([X, BLIND.add_prefix("p_")], axis=1)
    model = MulticalibratedRegressor(
        score_column=["p_days", "p_cost", "p_share"], random_state=0
    ).fit(scored, totals := Y.mul(years, axis=0), exposure=years)
    assert (np.square((model.predict(scored) - MEAN) / UNITS).mean() < 0.1).all()
    assert model.score(scored, totals, exposure=years) > 0.4
    wrapper = MulticalibratedRegressor(Ridge(), max_rounds=0)
    wrapper.fit(X, totals, exposure=years)
    assert_allclose(wrapper.estimator_.coef_, Ridge().fit(X, Y, years).coef_)


@pytest.mark.parametrize(
    "inner",
    [
        MultiOutputClassifier(LogisticRegression()),
        OneVsRestClassifier(LinearSVC()),
        FrozenEstimator(
            MultiOutputClassifier(LogisticRegression()).fit(X_NEW, LABELS_NEW)
        ),
    ],
)
def test_several_labels_are_repaired(inner, tmp_path):
    model = MulticalibratedClassifier(inner, random_state=0).fit(X, LABELS == 1)
    found = model.predict_proba(X_NEW)
    best = log_loss(LABELS_NEW["share"], CHANCE_NEW["share"])
    assert log_loss(LABELS_NEW["share"], found[:, 1]) < best + 0.02
    assert_array_equal(model.predict(X_NEW), found > 0.5, strict=True)
    skmc.save(model, tmp_path / "repair.skmc")
    loaded = skmc.load(tmp_path / "repair.skmc", model.estimator_)
    assert_array_equal(loaded.predict_proba(X_NEW), found)
    assert get_tags(model).classifier_tags.multi_label


def test_two_labels_are_not_taken_for_two_classes():
    one_hot = np.c_[LABELS["cost"], 1 - LABELS["cost"]]
    model = MulticalibratedClassifier(max_rounds=1, random_state=0).fit(X, one_hot)
    assert get_scorer("roc_auc")(model, X, one_hot) > 0.7
    assert "exactly one label" in model.summary()


def test_what_is_not_supported_is_refused():
    with pytest.raises(ValueError, match="must hold 0 or 1"):
        MulticalibratedClassifier().fit(X, LABELS + 1)
    with pytest.raises(ValueError, match="cannot be compared"):
        skmc.compare(X, Y, MEAN, BLIND)
    with pytest.raises(ValueError, match="cannot be monitored"):
        skmc.Monitor().update(X, LABELS, CHANCE)
    with pytest.raises(ValueError, match="cannot be audited on Dask"):
        audit(*(dd.from_pandas(each, 2) for each in (X, Y, MEAN)))
    with pytest.raises(ValueError, match="under the squared error"):
        quick(loss="poisson").fit(X, LABELS)
    assert not get_tags(
        MulticalibratedClassifier(LinearSVC())
    ).classifier_tags.multi_label


def test_a_network_grows_where_an_output_needs_it_in_any_unit(tmp_path):
    options = {"sizes": [3], "grow": True, "audit_fraction": 0.2, "alpha": 0.05}
    model = quick(**options).fit(X, Y, X_val=X_NEW[:600], y_val=Y_NEW[:600])
    assert model.path_["growths"][model.path_["objective"].argmin()] > 0
    found = model.predict(X_NEW)
    assert (np.square((found - MEAN_NEW) / UNITS).mean() < 0.15).all()
    assert_allclose(model.gamma_ / Y.std(), model.gamma_[0] / Y["cost"].std())
    assert (model.gamma_ > [r.violation for r in model.audit_.by_output.values()]).all()
    assert "for 'share'" in model.summary()
    assert_allclose(evaluate(model.to_graph(), X_NEW.to_numpy()), found, rtol=1e-6)
    skmc.save(model, tmp_path / "network.skmc")
    loaded = skmc.load(tmp_path / "network.skmc")
    assert_array_equal(loaded.predict(X_NEW), found)
    assert loaded.audit_.to_json() == model.audit_.to_json()
    with pytest.raises(ValueError, match="cannot be exported"):
        skmc.export.to_onnx(model)


def test_a_network_learns_several_labels():
    model = quick(SizeRegularizedMLPClassifier, sizes=[19], max_epochs=15)
    found = model.fit(X, LABELS).predict_proba(X_NEW)
    assert (abs(found - CHANCE_NEW).mean() < 0.06).all()
    assert_allclose(model.net_.predict_proba(X_NEW), found)
    assert model.gamma_.shape == (3,)


def test_several_labels_as_logits_and_with_an_embedding():
    rng = np.random.default_rng(0)
    logits, topic = rng.normal(size=(3000, 2)), rng.integers(0, 4, 3000)
    truth = expit(logits + np.outer(topic == 0, [2, 0]))
    Y = (rng.random((3000, 2)) < truth).astype(int)
    X = pd.DataFrame(logits, columns=["a", "b"]).assign(text=list(np.eye(4)[topic]))
    given = skmc.audit(X[["text"]], Y, logits, score_scale="logit")
    assert given.p_value == pytest.approx(
        skmc.audit(X[["text"]], Y, expit(logits)).p_value
    )
    model = skmc.MulticalibratedClassifier(score_scale="logit", random_state=0)
    model.set_params(score_column=["a", "b"]).fit(X, Y)
    assert np.abs(model.predict_proba(X[["text", "b", "a"]]) - truth).mean() < 0.03
    inner = OneVsRestClassifier(LogisticRegression())
    model.set_params(score_column=None, estimator=inner).fit(logits, Y)
    assert np.abs(model.predict_proba(logits) - truth)[:, 1].mean() < 0.03
