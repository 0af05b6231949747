import gzip
import html
import io
import json
import os
import pickle
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import RepeatedKFold

import skmc
from skmc import MulticalibratedClassifier, MulticalibratedRegressor, _versions
from skmc._moved import MOVED
from skmc._utils._files import atomic_write
from skmc.losses import Tweedie
from skmc.persistence._codec import decode, encode
from skmc.persistence._files import _digest
from tests.export.conftest import in_sqlite
from tests.export.test_onnx import run as run_in_onnx

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "repair.skmc"


@pytest.fixture(params=[0, 1], ids=["this version", "next version"])
def any_version(request, monkeypatch):
    """Read stored data as today's release does, and as one with VERSION raised."""
    monkeypatch.setattr(_versions, "VERSION", _versions.VERSION + request.param)


def last_column(model, X):
    predict = getattr(model, "predict_interval", model.predict)
    return getattr(model, "predict_proba", predict)(X).reshape(len(X), -1)[:, -1]


class Unpickler(pickle.Unpickler):
    """Lists the names in a pickle, and lets pandas 2 read the text of pandas 3."""

    def __init__(self, data):
        super().__init__(io.BytesIO(data))
        self.names = set()

    def find_class(self, module, name):
        self.names.add(f"{module}.{name}")
        if (module, name) == ("pandas", "StringDtype") and pd.__version__ < "3":
            return lambda storage, *_: pd.StringDtype(storage)
        return super().find_class(module, name)


def stored_files(is_report):
    files = sorted([*STORED.glob("*/*.skmc"), *STORED.glob("*/*.gz")])
    return [
        pytest.param(file, id=f"{file.parent.name}/{file.name}")
        for file in files
        if file.name.startswith("report") == is_report
        and not file.name.startswith("monitor")
    ]


def opened(file):
    if file.suffix == ".skmc":
        return skmc.load(file)
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        return Unpickler(gzip.decompress(file.read_bytes())).load()


def assert_holds(found, stored):
    """A later release may add attributes, but keeps every stored one."""
    for name, value in stored.items():
        if name in ("before", "after"):
            assert_holds(found[name], value)
        elif name == "measures":  # which are computed anew
            for new, old in zip(found[name], value, strict=True):
                assert {key: new[key] for key in old} == pytest.approx(old)
        else:
            assert found[name] == value


@pytest.mark.parametrize("file", stored_files(is_report=True))
def test_stored_reports_keep_opening(file, any_version):
    result = opened(file)
    report = getattr(result, "report", result)
    expected = file.with_name(file.name.replace(".pickle.gz", ".json")).read_text()
    stored = json.loads(expected)
    assert_holds(json.loads(report.to_json()), stored)
    stored = stored.get("before", stored)
    assert f"{stored['n_rows']:,} rows" in " ".join(repr(report).split())


@pytest.mark.slow
@pytest.mark.parametrize("file", stored_files(is_report=True))
def test_stored_reports_still_have_their_pages(file):
    result = opened(file)
    report = getattr(result, "report", result)
    page = html.unescape(report.to_html())
    leading = getattr(report, "before", report).segments["segment"].iloc[0]
    assert leading in page and "<img" in page


@pytest.mark.parametrize("ending", [".skmc", ".pickle.gz"])
@pytest.mark.parametrize("expected", sorted(STORED.glob("*/monitor*.csv")))
def test_stored_monitors_keep_counting(expected, ending, any_version):
    monitor, rows = (
        opened(expected.with_suffix(ending)),
        pd.read_csv(expected.with_name("batch.csv")),
    )
    found = monitor.update(rows, rows["y"], rows["score"]).report().segments
    expected = pd.read_csv(expected)
    assert found["segment"].tolist() == expected["segment"].tolist()
    assert_allclose(found[["evidence", "gap"]], expected[["evidence", "gap"]], 1e-6)


@pytest.mark.parametrize("file", stored_files(is_report=False))
def test_stored_models_keep_opening(file, any_version):
    name = file.name.split(".")[0]
    # What was migrated can be stored again.
    model = pickle.loads(pickle.dumps(opened(file)))
    if hasattr(model, "summary"):
        assert "held-out loss" in model.summary()
    if hasattr(model, "feature_names_in_"):
        X = pd.read_csv(file.parent / "rows.csv", converters={"place": json.loads})
        X = X[model.feature_names_in_]
    else:
        X = np.loadtxt(file.parent / "numbers.csv", delimiter=",")
    assert_allclose(
        last_column(model, X),
        pd.read_csv(file.parent / "expected.csv")[name],
        rtol=1e-9,
    )


@pytest.mark.parametrize(
    "options",
    [
        {
            "loss": Tweedie(1.2),
            "bounds": (0.3, np.inf),
            "repair_groups": ("sex",),
            "n_jobs": 1,
        },
        {
            "auditors": "linear",
            "notion": "multiaccuracy",
            "features": ["sex", "when", "id"],
            "handle_unknown": "error",
        },
        {
            "auditors": "segments",
            "score_scale": "rank",
            "cv": RepeatedKFold(n_splits=2, n_repeats=2),
            "max_rounds": 1,
        },
        {"score_column": None, "cv": [(np.arange(4000), np.arange(4000, 6000))]},
    ],
)
def test_every_option_and_every_bit_survives(options, gap, path):
    X = gap.data.assign(
        when=pd.to_datetime(gap.data["age"], unit="D"),
        id=gap.data["age"].astype("category"),
    )
    model = MulticalibratedRegressor(
        **{"score_column": "score", "random_state": 0} | options
    ).fit(X, gap.target)
    skmc.save(model, path)
    for loaded in (skmc.load(path), pickle.loads(pickle.dumps(model))):
        assert repr(loaded.get_params()) == repr(model.get_params())
        assert vars(loaded).keys() == vars(model).keys()
        assert (loaded.summary(), loaded.bounds_) == (model.summary(), model.bounds_)
        assert_array_equal(loaded.predict(X), model.predict(X))


@pytest.mark.parametrize(
    "estimator",
    [
        skmc.MCAuditor(statistic="squared_gap", horizon=5, title="Five years"),
        MulticalibratedRegressor(loss="quantile", quantile=0.9, ensemble=False),
        MulticalibratedClassifier(score_column="p", classes=["no", "yes"]),
        skmc.SizeRegularizedMLP(bounds=(0, 9), encoding="auto"),
    ],
)
def test_raising_the_version_keeps_the_options(estimator, monkeypatch):
    pickled = pickle.dumps(estimator)
    monkeypatch.setattr(_versions, "VERSION", _versions.VERSION + 1)
    assert pickle.loads(pickled).get_params() == estimator.get_params()


def test_each_upgrade_runs_once_and_only_on_older_versions(monkeypatch):
    class Base(_versions.Versioned):
        def _upgrade_from_1(self):
            self.steps.append("base 1")

        def _upgrade_from_2(self):
            self.steps.append("base 2")

    class Derived(Base):
        def _upgrade_from_1(self):
            self.steps.append("derived 1")

    monkeypatch.setattr(_versions, "VERSION", 3)
    expected = {1: ["base 1", "derived 1", "base 2"], 2: ["base 2"], 3: []}
    for version, steps in expected.items():
        loaded = Derived()
        loaded.__setstate__({"_skmc_state_version": version, "steps": []})
        assert loaded.steps == steps


@pytest.mark.parametrize("file", sorted(STORED.glob("v2/*.skmc")), ids=lambda f: f.stem)
def test_skops_stores_repairs_and_monitors(file):
    model, X = skmc.load(file), pd.read_csv(file.parent / "rows.csv")
    data = skops.io.dumps(model)
    loaded = skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))
    if isinstance(model, skmc.Monitor):
        assert loaded.report().to_json() == model.report().to_json()
    else:
        assert_array_equal(last_column(loaded, X), last_column(model, X))


def test_a_generator_survives():
    assert (
        decode(encode(np.random.RandomState(3)), 2).rand()
        == np.random.RandomState(3).rand()
    )


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-1, 1]])
def test_a_wrapped_model_is_handed_back_and_checked(labels, gap, path):
    X, y = gap.data[["age", "score"]], np.array(labels)[gap.target]
    base = LogisticRegression().fit(X, y)
    model = MulticalibratedClassifier(FrozenEstimator(base)).fit(X, y)
    skmc.save(model, path)
    loaded = skmc.load(path, base)
    assert isinstance(loaded.estimator, FrozenEstimator)
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    for wrong, message in [
        (None, "wraps a LogisticRegression"),
        (LogisticRegression(), "not fitted"),
        (Ridge().fit(X, gap.target), "predict_proba"),
        (LogisticRegression().fit(X, gap.target + 7), "classes_"),
        (LogisticRegression().fit(X[["score", "age"]], y), "feature_names_in_"),
    ]:
        with pytest.raises(ValueError, match=message):
            skmc.load(path, wrong)


def test_a_users_auditor_is_refused_with_the_advice_to_pickle(gap, path):
    with pytest.raises(ValueError, match="Ridge.*pickle"):
        skmc.save(
            MulticalibratedRegressor(auditors=Ridge()).fit(gap.data, gap.target), path
        )
    assert not list(path.parent.iterdir())


@pytest.mark.slow
def test_a_read_only_install_with_no_home_predicts_the_same_bits(gap, tmp_path):
    model = MulticalibratedRegressor(score_column="score", random_state=0).fit(
        gap.data, gap.target
    )
    skmc.save(model, tmp_path / "repair.skmc")
    shutil.copytree(
        Path(skmc.__file__).parent,
        tmp_path / "skmc",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    # Permissions do not stop root, but no one can make a folder where a file is.
    for package in tmp_path.glob("skmc/**/__init__.py"):
        (package.parent / "__pycache__").touch()
    code = (
        "import skmc, numpy; assert "
        "skmc.__file__.startswith(__import__('os').getcwd());"
        "X, y = skmc.datasets.make_subgroup_gap(6000, gap=0.2, return_X_y=True, "
        "random_state=0);"
        "fitted = skmc.MulticalibratedRegressor(score_column='score', "
        "random_state=0).fit(X, y);"
        "numpy.save('out', [skmc.load('repair.skmc').predict(X), fitted.predict(X)])"
    )
    homeless = os.environ | dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], os.devnull
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=homeless, check=True)
    assert_array_equal(np.load(tmp_path / "out.npy"), [model.predict(gap.data)] * 2)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-30], "cut short"),
        (lambda text: "", "not a file from skmc.save"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "newer.*Upgrade"),
        (lambda text: text.replace("classification", "regression"), "checksum"),
    ],
)
def test_a_damaged_file_is_refused(damage, message, path):
    path.write_text(damage((STORED / "v1/binary.skmc").read_text()))
    with pytest.raises(ValueError, match=message):
        skmc.load(path)


def test_a_newer_pickle_is_refused():
    state = MulticalibratedRegressor().__getstate__() | {"_skmc_state_version": 99}
    with pytest.raises(ValueError, match="Upgrade"):
        MulticalibratedRegressor().__setstate__(state)


def test_a_pickle_of_another_scikit_learn_warns():
    state = MulticalibratedRegressor().__getstate__() | {"_sklearn_version": "1.0"}
    with pytest.warns(InconsistentVersionWarning, match="from version 1.0"):
        MulticalibratedRegressor().__setstate__(state)


@pytest.mark.parametrize("name", ["binary", "multiclass", "wrapped", "network"])
def test_a_new_pickle_names_no_private_class(name):
    unpickler = Unpickler(pickle.dumps(opened(STORED / f"v1/{name}.pickle.gz")))
    unpickler.load()
    ours = {n.split(".")[-1] for n in unpickler.names if n.startswith("skmc")}
    assert ours - {*skmc.__all__, *skmc.losses.__all__} == {"restore"}


def test_every_old_name_leads_to_a_class():
    for module, names in MOVED.items():
        for name in names:
            assert isinstance(Unpickler(b"").find_class(module, name), type)


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


def damaged(value, rng):
    if (
        isinstance(value, dict)
        and value.get("$") == "array"
        and (array := decode(value, 2)).size
    ):
        array.flat[rng.integers(array.size)] = np.array(
            rng.choice([-2, 0, 200, 10**6])
        ).astype(array.dtype)
        return encode(array if rng.integers(2) else array[:-1])
    options = [None, -1, 0, 300, 0.5, "x", [], [0], {}, {"$": "float", "value": "nan"}]
    return (
        value[:-1] if isinstance(value, list) else options[rng.integers(len(options))]
    )


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("name", ["binary", "multiclass", "amounts"])
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_edits_with_a_fresh_checksum_give_an_error_or_valid_numbers(
    version, name, path, costly_rng
):
    text = (STORED / f"{version}/{name}.skmc").read_text()
    X = pd.read_csv(STORED / "v1/rows.csv")
    n_refused = 0
    for _ in range(100):
        document = json.loads(text)
        found = list(places(document["model"]))[3:]
        node, key = found[costly_rng.integers(len(found))]
        node[key] = (
            damaged(node[key], costly_rng) if key not in ("options", "wraps") else []
        )
        path.write_text(json.dumps(document | {"sha256": _digest(document["model"])}))
        try:
            predictions = last_column(skmc.load(path), X)
        except ValueError:
            n_refused += 1
        else:
            assert np.isfinite(predictions).all()
    assert n_refused > 40


def test_a_write_that_fails_leaves_the_old_file(path):
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:  # noqa: PT012
        file.write(b"new")
        raise KeyboardInterrupt
    assert [each.read_text() for each in path.parent.iterdir()] == ["old"]


@pytest.mark.slow
@pytest.mark.parametrize("file", stored_files(is_report=False))
def test_stored_models_can_be_exported(file):
    name, model = file.name.split(".")[0], opened(file)
    if name in {
        "search",
        "intervals",
        "embedding",
        "outputs",
        "network_auditor",
        "network_net",
        "network_repair",
    }:
        with pytest.raises(
            (TypeError, ValueError), match=r"no repair|be exported|no export can"
        ):
            skmc.export.to_onnx(model)
        return
    X = pd.read_csv(file.parent / "rows.csv")
    expected = pd.read_csv(file.parent / "expected.csv")[name]
    if not hasattr(model, "feature_names_in_"):
        X = pd.read_csv(file.parent / "numbers.csv", header=None).add_prefix("x")
        if name == "wrapped":
            X["score"] = model.estimator_.predict(X.to_numpy())
        if name == "network_margin":  # which exports its margin
            expected = model.decision_function(X.to_numpy())
    elif not name.startswith("network"):
        found = in_sqlite(skmc.export.to_sql(model, "t", dialect="sqlite"), X, "t")
        assert_allclose(found.iloc[:, -1], expected, rtol=1e-9)
    assert_allclose(run_in_onnx(model, X)[:, -1], expected, rtol=1e-9)
    if name in ("amounts", "multiclass", "monotone"):
        assert "offset" in {*skmc.export.to_table(model).kind}
