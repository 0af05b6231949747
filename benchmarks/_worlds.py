"""Generated worlds in which the truth is known, for the study of false alarms."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from skmc import AuditReport, audit


@dataclass
class World:
    """Rows, their true means, and the true variance of each row's outcome."""

    X: pd.DataFrame
    y: np.ndarray
    truth: np.ndarray
    variance: np.ndarray
    options: dict = field(default_factory=dict)

    @property
    def weight(self) -> np.ndarray:
        return self.options.get("sample_weight", np.ones(len(self.y)))


# Each case, with its rows and the depth of the segment in which a gap is planted.
# Where a gap of 8 standard errors would take a probability past 0 or 1, or a rate
# below 0, the segment is larger.
CASES = {
    "balanced labels": (5000, 2),
    "1% positives": (20_000, 1),
    "10 tied scores": (5000, 2),
    "log-normal weights": (5000, 2),
    "300 rows": (300, 1),
    "5 classes": (5000, 2),
    "soft labels": (5000, 2),
    "Poisson counts": (5000, 2),
    "negative binomial counts": (5000, 2),
    "log-normal y, 35% zeros": (5000, 2),
    "variance differs by group": (5000, 2),
    "5 rows a person": (5000, 2),
}


def draw(
    case: str,
    rng: np.random.Generator,
    errors: float = 0.0,
    options: dict | None = None,
) -> "Trial":
    """Draw a case, with a gap of ``errors`` true standard errors in one segment."""
    n_rows, depth = CASES[case]
    n_people = n_rows // 5 if case == "5 rows a person" else n_rows
    codes = rng.integers(3, size=(n_people, 6)).repeat(n_rows // n_people, axis=0)
    X = pd.DataFrame(
        {
            f"c{i}": pd.Categorical.from_codes(c, list("abc"))
            for i, c in enumerate(codes.T)
        }
    )
    inside = (codes[:, :depth] == 0).all(axis=1)
    score, state = _scores(case, rng, n_rows), rng.integers(2**32)
    sign = rng.choice([-1, 1])

    if case == "log-normal y, 35% zeros":
        # Its noise grows with its mean, as fast as a gap would: so move the score.
        world = _outcomes(case, X, score, rng)
        world.options |= options or {}
        size = errors * np.sqrt(world.variance[inside].sum()) / inside.sum()
        return Trial(world, score + sign * size * inside, inside)

    # The standard error depends on the truth, and so on the gap: iterate.
    gap = 0.0
    for _ in range(8 if errors else 1):
        truth = _shifted(case, score, gap * inside)
        world = _outcomes(case, X, truth, np.random.default_rng(state))
        w = world.weight[inside]
        size = errors * np.sqrt(w**2 @ world.variance[inside]) / w.sum()
        both_fit = score.ndim == 1 and size < score[inside].min()
        gap = size * (sign if both_fit else 1)
    world.options |= options or {}
    return Trial(world, score, inside)


def _scores(case: str, rng: np.random.Generator, n_rows: int) -> np.ndarray:
    if case == "5 classes":
        return rng.dirichlet([6, 5, 4, 3, 2], n_rows)
    if case == "10 tied scores":
        return rng.choice(np.linspace(0.25, 0.7, 10), n_rows)
    low, high = {
        "1% positives": (0.002, 0.018),
        "300 rows": (0.2, 0.6),
        "log-normal weights": (0.3, 0.7),
        "5 rows a person": (0.35, 0.65),
        "Poisson counts": (0.05, 0.5),
        "negative binomial counts": (1, 5),
        "log-normal y, 35% zeros": (500, 2000),
    }.get(case, (0.2, 0.8))
    return rng.uniform(low, high, n_rows)


def _shifted(case: str, score: np.ndarray, gap: np.ndarray) -> np.ndarray:
    if score.ndim == 2:  # class 0 gains, and the others give way in proportion
        first = np.minimum(score[:, 0] + gap, 1)
        rest = score[:, 1:] * ((1 - first) / (1 - score[:, 0]))[:, None]
        return np.column_stack([first, rest])
    is_amount = "counts" in case or case in (
        "log-normal y, 35% zeros",
        "variance differs by group",
    )
    return score + gap if is_amount else np.clip(score + gap, 1e-4, 1 - 1e-4)


def _outcomes(
    case: str, X: pd.DataFrame, truth: np.ndarray, rng: np.random.Generator
) -> World:
    n = len(X)
    if case == "5 classes":
        y = (truth.cumsum(axis=1)[:, :-1] < rng.uniform(size=(n, 1))).sum(axis=1)
        return World(X, y, truth, truth[:, 0] * (1 - truth[:, 0]))
    if case == "soft labels":
        return World(
            X, rng.beta(2 * truth, 2 * (1 - truth)), truth, truth * (1 - truth) / 3
        )
    if "counts" in case:
        exposure = rng.uniform(0.1, 1, n)
        shape = 1e12 if case == "Poisson counts" else 0.7
        counts = rng.poisson(exposure * truth * rng.gamma(shape, 1 / shape, n))
        options = {"sample_weight": exposure, "outcome": "count"}
        return World(
            X, counts / exposure, truth, truth / exposure + truth**2 / shape, options
        )
    if case == "log-normal y, 35% zeros":
        sigma = 1.3
        y = (
            truth
            * (rng.uniform(size=n) < 0.65)
            * rng.lognormal(-(sigma**2) / 2, sigma, n)
            / 0.65
        )
        return World(X, y, truth, truth**2 * (np.exp(sigma**2) / 0.65 - 1))
    if case == "variance differs by group":
        spread = rng.permutation([0.3, 1, 3])[X["c0"].cat.codes]
        return World(X, truth + spread * rng.normal(size=n), truth, spread**2)
    variance = truth * (1 - truth)
    if case == "5 rows a person":
        # A row uses its person's luck 70% of the time, so a pair shares it 49%.
        person = np.arange(n) // 5
        luck = np.where(
            rng.uniform(size=n) < 0.7, rng.uniform(size=n)[person], rng.uniform(size=n)
        )
        p = truth.reshape(-1, 5)
        shared = np.minimum(p[:, :, None], p[:, None]) - p[:, :, None] * p[:, None]
        variance = variance + 0.49 * (shared.sum(axis=2).ravel() - variance)
        return World(X, (luck < truth).astype(int), truth, variance, {"groups": person})
    y = (rng.uniform(size=n) < truth).astype(int)
    options = (
        {"sample_weight": rng.lognormal(size=n)} if case == "log-normal weights" else {}
    )
    return World(X, y, truth, variance, options)


@dataclass
class Trial:
    """A world, and a score that is true outside one segment."""

    world: World
    score: np.ndarray
    inside: np.ndarray

    def audit(self) -> AuditReport:
        return audit(self.world.X, self.world.y, self.score, **self.world.options)

    def true_violation(self) -> float:
        """Return γ for these rows: the gap has one sign, so the segment attains it."""
        error = np.atleast_2d((self.world.truth - self.score).T)
        return float(np.abs(error @ self.world.weight).max() / self.world.weight.sum())

    def is_mostly(self, name: str) -> bool:
        """Tell whether most rows of the named segment are in the planted one."""
        return bool(self.inside[rows_of(self.world.X, name)].mean() > 0.5)


def rows_of(X: pd.DataFrame, segment: str) -> np.ndarray:
    rows = np.ones(len(X), bool)
    for part in segment.split(" and ") if segment != "all rows" else []:
        column, level = part.split(" = ")
        rows &= (X[column] == level).to_numpy()
    return rows
