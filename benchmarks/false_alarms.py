"""How often the audit raises a false alarm, finds a planted gap, and covers γ."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.tree import DecisionTreeRegressor

import skmc
from benchmarks._claims import CLAIMS, GAPS
from benchmarks._hard_worlds import HARD_WORLDS
from benchmarks._outcome_worlds import OUTCOME_WORLDS
from benchmarks._tools import parser, show
from benchmarks._worlds import CASES, draw


def learned_families() -> dict:
    return {
        "trees": "trees",
        "linear": "linear",
        "a regressor": DecisionTreeRegressor(max_depth=2),
        "NetworkAuditor": skmc.NetworkAuditor(),
    }


def one_run(case: str, auditors: object, errors: float, seed: int) -> dict:
    options = {"auditors": auditors, "random_state": seed}
    trial = draw(case, np.random.default_rng([seed, int(errors)]), errors, options)
    report, truth = trial.audit(), trial.true_violation()
    is_learned = report.upper_bound is None
    upper = np.inf if is_learned else report.upper_bound
    return {
        "alarm": report.p_value < 0.05,
        "heads": np.nan
        if is_learned
        else trial.is_mostly(report.segments.loc[0, "segment"]),
        "covered": report.lower_bound <= truth + 1e-12 and truth <= upper,
        "width": upper - report.lower_bound,
        "violation": report.violation,
    }


def study(
    case: str, auditors: object, n_runs: int, n_planted: int, n_jobs: int | None = None
) -> dict:
    """Run one case with true predictions, and with a gap of 8 standard errors."""
    null, planted = (
        pd.DataFrame(
            Parallel(n_jobs)(
                delayed(one_run)(case, auditors, errors, seed) for seed in range(n)
            )
        )
        for errors, n in ((0, n_runs), (8, n_planted))
    )
    return {
        "false alarms": null["alarm"].mean(),
        "found": planted["alarm"].mean(),
        "heads table": (planted["heads"] * planted["alarm"]).mean(),
        "covered, no gap": null["covered"].mean(),
        "covered, gap": planted["covered"].mean(),
        "width / sd": planted["width"].mean() / planted["violation"].std(),
    }


def against_mcgrad(errors: float, seed: int) -> dict:
    from benchmarks._peers import mcgrad_error

    trial = draw("balanced labels", np.random.default_rng([seed, 99]), errors)
    sigma = mcgrad_error(trial.world.X, trial.world.y, trial.score).mce_sigma
    return {"skmc": trial.audit().p_value < 0.05, "MCGrad, five sigma": sigma > 5}


def hard_alarm(world: str, seed: int) -> bool:
    arguments = (HARD_WORLDS | OUTCOME_WORLDS)[world](np.random.default_rng([seed, 1]))
    return skmc.audit(**arguments).p_value < 0.05


def outcome_found(world: str, seed: int) -> bool:
    arguments = OUTCOME_WORLDS[world](np.random.default_rng([seed, 2]), is_off=True)
    return skmc.audit(**arguments).p_value < 0.05


def rate(run: Callable[[int], object], n_runs: int) -> pd.Series:
    """Return the mean of each of a run's results, over seeds."""
    return pd.DataFrame(
        Parallel(-1)(delayed(run)(seed) for seed in range(n_runs))
    ).mean()


def segments_part(n: int) -> tuple[str, pd.DataFrame]:
    rows = {case: study(case, "segments", n, max(n * 3 // 10, 2), -1) for case in CASES}
    return "The segments family", pd.DataFrame(rows).T


def learned_part(n: int) -> tuple[str, pd.DataFrame]:
    n = max(n * 3 // 10, 2)
    rows = {
        name: study("balanced labels", family, n, n, -1)
        for name, family in learned_families().items()
    }
    table = pd.DataFrame(rows).T.drop(columns=["heads table", "width / sd"])
    return "Learned families, on balanced labels", table


def mcgrad_part(n: int) -> tuple[str, pd.DataFrame]:
    rows = {e: rate(partial(against_mcgrad, e), n // 10) for e in (4, 4.5, 5)}
    return "Share of gaps found, by their size in standard errors", pd.DataFrame(rows).T


def power_part(n: int) -> tuple[str, pd.Series]:
    return "Share of gaps found", pd.concat(rate(run, n) for run in GAPS)


def hard_part(n: int) -> tuple[str, pd.Series]:
    rows = {name: rate(partial(hard_alarm, name), n // 5)[0] for name in HARD_WORLDS}
    return "False alarms in hard worlds", pd.Series(rows)


def outcomes_part(n: int) -> tuple[str, pd.DataFrame]:
    rows = {
        name: {
            "false alarms": rate(partial(hard_alarm, name), n // 2)[0],
            "found": rate(partial(outcome_found, name), n // 10)[0],
        }
        for name in OUTCOME_WORLDS
    }
    return "Censored outcomes, quantiles and intervals", pd.DataFrame(rows).T


def claims_part(n: int) -> tuple[str, pd.Series]:
    return "False claims", pd.concat(rate(run, n // 5) for run in CLAIMS)


PARTS = {
    "segments": segments_part,
    "hard": hard_part,
    "outcomes": outcomes_part,
    "claims": claims_part,
    "power": power_part,
    "learned": learned_part,
    "mcgrad": mcgrad_part,
}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument(
        "--runs", type=int, default=1000, help="runs a case; most parts take a share"
    )
    arguments.add_argument("--part", choices=PARTS, help="run one part only")
    options = arguments.parse_args()
    for name in [options.part] if options.part else PARTS:
        show(*PARTS[name](options.runs))


if __name__ == "__main__":
    main()
