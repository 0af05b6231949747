"""Real data that ships with the package."""

from importlib import resources
from typing import Any

import pandas as pd
from sklearn.utils import Bunch


def load_adult(*, return_X_y: bool = False, as_frame: bool = True) -> Any:
    """Load the Adult census data: does a person earn over 50,000 dollars a year?

    48,842 rows and 13 features, by Becker and Kohavi (1996), under CC BY 4.0.

    Parameters
    ----------
    return_X_y : bool, default=False
        Return ``(data, target)`` in place of a Bunch.
    as_frame : bool, default=True
        Return pandas objects, which keep the columns' names and types.

    Returns
    -------
    data : Bunch or tuple
        With ``data``, ``target``, ``frame``, ``feature_names``, the survey's
        ``sample_weight``, and ``DESCR``, which gives the credit and the licence.

    Examples
    --------
    >>> from skmc.datasets import load_adult
    >>> X, y = load_adult(return_X_y=True)
    >>> X.shape
    (48842, 13)
    """
    return _load("adult", {"sample_weight": "fnlwgt"}, [], return_X_y, as_frame)


def load_rand_hie(*, return_X_y: bool = False, as_frame: bool = True) -> Any:
    """Load the RAND Health Insurance Experiment: a person's doctor visits in a year.

    20,190 rows and 19 features, in the public domain.

    Parameters
    ----------
    return_X_y : bool, default=False
        Return ``(data, target)`` in place of a Bunch.
    as_frame : bool, default=True
        Return pandas objects, which keep the columns' names and types.

    Returns
    -------
    data : Bunch or tuple
        With ``data``, ``target``, ``frame``, ``feature_names``, the ``exposure`` in
        years, and ``DESCR``, which gives the credit and the licence.

    Examples
    --------
    >>> from skmc.datasets import load_rand_hie
    >>> X, y = load_rand_hie(return_X_y=True)
    >>> X.shape
    (20190, 19)
    """
    return _load("rand_hie", {"exposure": "time"}, ["site"], return_X_y, as_frame)


def _load(
    name: str,
    extra_columns: dict[str, str],
    coded_columns: list[str],
    return_X_y: bool,
    as_frame: bool,
) -> Any:
    """Load a bundled CSV file as a Bunch, or as (X, y).

    ``extra_columns`` maps keys of the Bunch to columns that are not features, such as
    weights. ``coded_columns`` names numeric columns to treat as categorical.
    """
    folder = resources.files("skmc.datasets") / "data"
    with (folder / f"{name}.csv.gz").open("rb") as file:
        frame = pd.read_csv(file, compression="gzip")
    categorical = [*coded_columns, *frame.select_dtypes(exclude="number")]
    frame = frame.astype(dict.fromkeys(categorical, "category"))
    parts = {key: frame.pop(column) for key, column in extra_columns.items()}
    parts |= {"data": frame.drop(columns="target"), "target": frame["target"].copy()}
    names = list(parts["data"].columns)
    if not as_frame:
        parts = {key: part.to_numpy(copy=True) for key, part in parts.items()}
    if return_X_y:
        return parts["data"], parts["target"]
    description = (folder / f"{name}.txt").read_text(encoding="utf-8")
    return Bunch(
        **parts,
        frame=frame if as_frame else None,
        feature_names=names,
        DESCR=description,
    )
