"""How often the audit raises a false alarm, finds a planted gap, and covers γ."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.tree import DecisionTreeRegressor

import skmc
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


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument(
        "--runs", type=int, default=1000, help="runs a case; learned auditors get 30%%"
    )
    arguments.add_argument(
        "--part", choices=["segments", "learned", "mcgrad"], help="run one part only"
    )
    options = arguments.parse_args()
    n, fewer = options.runs, max(options.runs * 3 // 10, 2)
    if options.part in (None, "segments"):
        rows = {case: study(case, "segments", n, fewer, -1) for case in CASES}
        show("The segments family", pd.DataFrame(rows).T)
    if options.part in (None, "learned"):
        rows = {
            name: study("balanced labels", family, fewer, fewer, -1)
            for name, family in learned_families().items()
        }
        show(
            "Learned families, on balanced labels",
            pd.DataFrame(rows).T.drop(columns=["heads table", "width / sd"]),
        )
    if options.part in (None, "mcgrad"):
        rows = {
            errors: pd.DataFrame(
                Parallel(-1)(
                    delayed(against_mcgrad)(errors, seed) for seed in range(n // 10)
                )
            ).mean()
            for errors in (4, 4.5, 5)
        }
        show(
            "Share of gaps found, by their size in standard errors",
            pd.DataFrame(rows).T,
        )


if __name__ == "__main__":
    main()
