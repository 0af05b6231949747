"""Repairs and audits with an embedding column, and repairs with many ids.

    python -m benchmarks.embeddings --data DIR [--part text|scale|ids|alarms]

DIR holds banking77.parquet and clinc150.parquet, with the columns text and target.
"""

import argparse
import time
import tracemalloc
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy.special import expit, logit, softmax
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import log_loss
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import skmc

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
N_BASE, N_REPAIR = 2000, 5000


def embed(texts: list[str]) -> np.ndarray:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(MODEL).encode(texts, batch_size=128)


def text_cases(folder: Path, cache: Path | None, seed: int):
    """Yield a name, vectors, a classifier's confidence, and whether it is right."""
    cached = joblib.Memory(cache, verbose=0).cache(embed)
    for name in "banking77", "clinc150":
        frame = pd.read_parquet(folder / f"{name}.parquet")
        classes, y = np.unique(frame["target"], return_inverse=True)
        vectors = cached(frame["text"].tolist())
        of_classes = cached([each.replace("_", " ") for each in classes])
        order = np.random.default_rng(seed).permutation(len(y))
        base, rest = order[:N_BASE], order[N_BASE:]
        bayes = make_pipeline(TfidfVectorizer(), MultinomialNB(alpha=0.1))
        bayes.fit(frame["text"].iloc[base], y[base])
        zero_shot = softmax(20 * vectors[rest] @ of_classes.T, axis=1)
        by_words = bayes.predict_proba(frame["text"].iloc[rest])
        for model, chances, answers in (
            ("zero-shot", zero_shot, zero_shot.argmax(1)),
            ("TF-IDF", by_words, bayes.classes_[by_words.argmax(1)]),
        ):
            score = chances.max(1).astype(float).clip(1e-6, 1 - 1e-6)
            yield f"{name}, {model}", vectors[rest], score, answers == y[rest]


def with_vectors(vectors: np.ndarray, score: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"text": list(vectors), "score": score})


def with_numbers(vectors: np.ndarray, score: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(vectors).add_prefix("e").assign(score=score)


def score_alone(vectors: np.ndarray, score: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"score": score})


def repair(X: pd.DataFrame, y: np.ndarray, seed: int = 0):
    model = skmc.MulticalibratedClassifier(score_column="score", random_state=seed)
    return model.fit(X, y)


def by_skmc(frame_of, vectors, score, y):
    X = frame_of(vectors, score)
    return repair(X[:N_REPAIR], y).predict_proba(X[N_REPAIR:])[:, 1]


def by_isotonic(vectors, score, y):
    model = IsotonicRegression(y_min=1e-3, y_max=1 - 1e-3, out_of_bounds="clip")
    return model.fit(score[:N_REPAIR], y).predict(score[N_REPAIR:])


def by_mcgrad(vectors, score, y):
    from mcgrad.methods import MCGrad

    components = PCA(32, random_state=0).fit(vectors[:N_REPAIR]).transform(vectors)
    X = with_numbers(components, score)
    columns = {"numerical_feature_column_names": list(X.columns[:-1])}
    model = MCGrad().fit(X[:N_REPAIR].assign(y=y.astype(int)), "score", "y", **columns)
    return model.predict(X[N_REPAIR:], "score", **columns)


def by_unrelated_vectors(vectors, score, y):
    shuffled = np.random.default_rng(0).permutation(vectors)
    return by_skmc(with_vectors, shuffled, score, y)


METHODS = {
    "isotonic": by_isotonic,
    "MCGrad on 32 components": by_mcgrad,
    "384 columns": partial(by_skmc, with_numbers),
    "embedding column": partial(by_skmc, with_vectors),
    "score alone": partial(by_skmc, score_alone),
    "shuffled embedding": by_unrelated_vectors,
}


def text(options: argparse.Namespace) -> pd.DataFrame:
    """Test log loss of "the answer is right", after a repair on 5,000 rows."""
    rows = []
    for seed in range(options.seeds):
        for case, vectors, score, y in text_cases(options.data, options.cache, seed):
            for name, method in METHODS.items():
                predicted = method(vectors, score, y[:N_REPAIR])
                rows.append((case, name, log_loss(y[N_REPAIR:], predicted)))
    table = pd.DataFrame(rows, columns=["case", "method", "loss"])
    table = table.pivot_table("loss", "method", "case", sort=False)
    ratios = np.log(table / table.loc["384 columns"])
    return table.assign(ratio=np.exp(ratios.mean(axis=1)))


def alarms(options: argparse.Namespace) -> pd.Series:
    """The share of audits that call true predictions violated."""
    rng, found = np.random.default_rng(0), {}
    for case, vectors, score, _ in text_cases(options.data, options.cache, 0):
        n_alarms = 0
        for _ in range(50):
            rows = rng.choice(len(score), 3000, replace=False)
            X = pd.DataFrame({"text": list(vectors[rows]), "side": rows % 3})
            report = skmc.audit(X, rng.random(len(rows)) < score[rows], score[rows])
            n_alarms += report.verdict == "violated"
        found[case] = n_alarms / 50
    return pd.Series(found)


def topics(n_rows: int):
    """Return vectors around 300 topics, a score that lacks the topic, and the truth."""
    rng = np.random.default_rng(0)
    topic, margin = rng.integers(0, 300, n_rows), rng.normal(size=n_rows)
    vectors = rng.standard_normal((n_rows, 384), np.float32)
    for at, centre in enumerate(rng.standard_normal((300, 384), np.float32)):
        vectors[topic == at] += 0.7 * centre
    return vectors, expit(margin), expit(margin + rng.normal(size=300)[topic])


def scale(options: argparse.Namespace) -> pd.DataFrame:
    """Time and peak memory of a fit, beyond the memory of X."""
    rows = {}
    for frame_of, n_rows in (
        (with_vectors, 2000),  # compiles the kernels
        (with_numbers, 100_000),
        (with_vectors, 100_000),
        (with_vectors, 1_000_000),
    ):
        vectors, score, truth = topics(n_rows + 10_000)
        X, y = frame_of(vectors, score), np.random.default_rng(1).random(len(truth))
        tracemalloc.start()
        start = time.perf_counter()
        model = repair(X[:n_rows], (y < truth)[:n_rows])
        seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        after = model.predict_proba(X[n_rows:])[:, 1]
        share = gain(truth[n_rows:], score[n_rows:], after)
        share /= gain(truth[n_rows:], score[n_rows:], truth[n_rows:])
        rows[frame_of.__name__, n_rows] = seconds, peak / 1e6, share
    return pd.DataFrame(rows, ["seconds", "MB", "share of possible gain"]).T[1:]


def gain(truth: np.ndarray, before: np.ndarray, after: np.ndarray) -> float:
    """Return the drop in expected log loss."""
    negative = np.log1p(-after) - np.log1p(-before)
    return np.mean(truth * np.log(after / before) + (1 - truth) * negative)


def bayes_offsets(ids, n_ids, score, y, spread):
    """Return each id's posterior mode, under the true normal prior."""
    offsets = np.zeros(n_ids)
    for _ in range(20):
        mean = expit(logit(score) + offsets[ids])
        slope = np.bincount(ids, y - mean, n_ids) - offsets / spread**2
        offsets += slope / (np.bincount(ids, mean * (1 - mean), n_ids) + spread**-2)
    return offsets


def ids(options: argparse.Namespace) -> pd.DataFrame:
    """A default repair's gain in log loss, beside that of empirical-Bayes offsets."""
    rows = {}
    for n_ids, n_rows, skew, spread in (
        (1000, 60_000, 0, 1.0),
        (1000, 60_000, 1, 0.3),
        (1000, 60_000, 0, 0.0),
        (100_000, 1_000_000, 0, 0.7),
        (100_000, 1_000_000, 1, 0.7),
        (100_000, 1_000_000, 0, 0.0),
        (1_000_000, 4_000_000, 0, 0.7),
    ):
        rng, n_all = np.random.default_rng(0), n_rows + 200_000
        shares = np.arange(1.0, n_ids + 1) ** -skew
        ad = rng.choice(n_ids, n_all, p=shares / shares.sum())
        score = expit(rng.normal(-1, 1, n_all))
        truth = expit(logit(score) + rng.normal(0, spread, n_ids)[ad])
        y = rng.random(n_rows) < truth[:n_rows]
        X = pd.DataFrame({"ad": pd.Categorical(ad), "score": score})
        start = time.perf_counter()
        model = repair(X[:n_rows], y)
        seconds = time.perf_counter() - start
        offsets = bayes_offsets(ad[:n_rows], n_ids, score[:n_rows], y, spread + 1e-9)
        gain_of = partial(gain, truth[n_rows:], score[n_rows:])
        rows[n_ids, n_rows, "Zipf" if skew else "even", spread] = (
            gain_of(model.predict_proba(X[n_rows:])[:, 1]),
            gain_of(expit(logit(score) + offsets[ad])[n_rows:]),
            seconds,
        )
    table = pd.DataFrame(rows, ["skmc", "Bayes", "seconds"]).T
    return table.assign(ratio=table["skmc"] / table["Bayes"].where(lambda x: x > 1e-6))


PARTS = {part.__name__: part for part in (text, alarms, scale, ids)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--cache", type=Path, help="a folder to keep embeddings in")
    parser.add_argument("--part", choices=PARTS, nargs="+", default=list(PARTS))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name in options.part:
        print(f"\n{PARTS[name].__doc__}\n{PARTS[name](options).round(4).to_string()}")


if __name__ == "__main__":
    main()
