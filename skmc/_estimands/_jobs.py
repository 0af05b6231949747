"""Which jobs each estimand supports: the source of refusals and the manual's table."""

# Each job's name in the manual, and how a refusal words it.
JOBS = {
    "audit": "be audited",
    "learned audit": "be audited by a learned auditor",
    "compare": "be compared, or drawn group by group",
    "repair": "be repaired",
    "network": "be learned by a network",
    "monitor": "be monitored",
    "estimate": "be estimated for new rows",
    "audit on Dask": "be audited on Dask",
    "repair on Dask": "be repaired on Dask",
    "export": "be exported",
    "command": "be audited or fitted by the command",
}
TITLES = {
    "binary": "Probabilities of one class",
    "multiclass": "Probabilities of several classes",
    "continuous": "Means of amounts",
    "count": "Rates of counts",
    "survival": "Risks by a horizon",
    "quantile": "Quantiles",
    "interval": "Intervals",
    "multioutput": "Several outputs or labels",
}

_USE_SEGMENTS = "auditors does not apply: leave it out."
_COMPUTE = "They need rows in memory: call compute() first, on a sample if need be."
_AUDIT_EACH_BATCH = "Audit each period's rows instead."
_ONLY_MEANS = "An estimate needs labels, classes, amounts or rates."
_USE_PYTHON = "Use Python; `skmc apply` does read the saved repair."

# For each estimand, the jobs that it does not support, each with the way out.
UNSUPPORTED = {
    "binary": {},
    "multiclass": {"monitor": "Watch each class with a monitor of its own."},
    "continuous": {},
    "count": {},
    "survival": {
        "learned audit": _USE_SEGMENTS,
        "network": "Use MulticalibratedSurvival.",
        "monitor": _AUDIT_EACH_BATCH,
        "estimate": _ONLY_MEANS,
    },
    "quantile": {
        "learned audit": _USE_SEGMENTS,
        "monitor": _AUDIT_EACH_BATCH,
        "estimate": _ONLY_MEANS,
        "command": _USE_PYTHON,
    },
    "interval": {
        "learned audit": _USE_SEGMENTS,
        "network": "Wrap the network in MulticalibratedIntervals.",
        "monitor": _AUDIT_EACH_BATCH,
        "estimate": _ONLY_MEANS,
        "export": "For one end, without the conformal step, export a "
        "MulticalibratedRegressor(loss='quantile').",
        "command": _USE_PYTHON,
    },
    "multioutput": {
        "compare": "Give one column of y, and its predictions, at a time.",
        "estimate": "Give one column of y, and its predictions, at a time.",
        "monitor": "Watch each output with a monitor of its own.",
        "audit on Dask": _COMPUTE,
        "repair on Dask": _COMPUTE,
        "export": "Fit one model for each column of y, and export those.",
        "command": "Use Python, or one repair for each column of y.",
    },
}


def require_support(estimand_name: str, job: str) -> None:
    """Raise an error with the way out, if this estimand does not support the job."""
    action = JOBS[job]
    if way_out := UNSUPPORTED[estimand_name].get(job):
        raise ValueError(f"{TITLES[estimand_name]} cannot {action}. {way_out}")


def jobs_table() -> str:
    """Return the Markdown table of estimands and jobs that the manual shows."""
    rows = [["", *JOBS], ["---"] * (1 + len(JOBS))]
    for name, unsupported in UNSUPPORTED.items():
        cells = ["no" if job in unsupported else "yes" for job in JOBS]
        rows.append([TITLES[name], *cells])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
