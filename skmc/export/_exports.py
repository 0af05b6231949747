"""The public export functions. sqlglot and onnx are imported only when needed."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skmc._utils._options import check_option
from skmc.export._deployed import Deployed, deploy
from skmc.export._rates import write_rate_table
from skmc.export._table import write_table

DIALECTS = "duckdb", "postgres", "sqlite"


def to_table(model: Any) -> pd.DataFrame:
    """Return a repair's steps as a table, from which it can be recomputed.

    The user guide's page on deploying says what each kind of row does.

    Parameters
    ----------
    model : MulticalibratedRegressor or MulticalibratedClassifier
        Fitted with ``auditors="offsets"``, for a rate table, or with ``"segments"`` or
        ``"linear"``. With ``ensemble=False``, the tables of the last two have one
        chain of steps, and are far shorter.

    Returns
    -------
    table : DataFrame
        In a rate table, the score or its odds is multiplied by the ``factor`` of each
        row whose ``condition`` holds. Under the identity link, there is an ``addend``.

        In other tables, a row applies where its ``condition`` holds, and the prediction
        before its ``step`` is from ``score_from`` up to ``score_to``. Its ``offset`` is
        on the link's scale, and ``factor`` is the same for the prediction, or its odds.

    Examples
    --------
    >>> from skmc import MulticalibratedClassifier, datasets, export
    >>> X, y = datasets.make_subgroup_gap(20_000, return_X_y=True, random_state=0)
    >>> model = MulticalibratedClassifier(
    ...     score_column="score", auditors="segments", ensemble=False, random_state=0
    ... ).fit(X, y)
    >>> table = export.to_table(model)
    >>> bool(table.query("kind == 'offset'").condition.str.contains("sex").any())
    True
    """
    deployed = deploy(model, None)
    return (write_rate_table if deployed.is_rate_table else write_table)(deployed)


def to_sql(
    model: Any,
    table: str | Sequence[str],
    *,
    dialect: str = "duckdb",
    name: str = "repaired",
    score_name: str | None = None,
) -> str:
    """Return one SELECT of all of a table's columns and the repaired prediction.

    Parameters
    ----------
    model : MulticalibratedRegressor or MulticalibratedClassifier
        A fitted repair with built-in auditors.
    table : str or tuple of str
        The table or view, such as "policies" or "sales.policies". For a name that
        has a dot in it, give a tuple of the parts.
    dialect : {"duckdb", "postgres", "sqlite"}, default="duckdb"
        The engine that is to run the query.
    name : str, default="repaired"
        The new column, which the table must not have. With two classes it holds the
        probability of the second. With more, there is a column ``name_class`` for
        each. A row that ``predict`` would refuse gets NULL.
    score_name : str, default=None
        For a repair that wraps a model: the column that holds that model's score.
        None is "score", or "model_score" if a feature has that name. With more than
        two classes, each column's name ends in ``_class``.

    Returns
    -------
    query : str
        It equals ``predict``, or ``predict_proba``, but for rounding.

    Examples
    --------
    >>> import sqlite3
    >>> import pandas as pd
    >>> from skmc import MulticalibratedClassifier, datasets, export
    >>> X, y = datasets.make_subgroup_gap(5_000, return_X_y=True, random_state=0)
    >>> model = MulticalibratedClassifier(score_column="score").fit(X, y)
    >>> database = sqlite3.connect(":memory:")
    >>> _ = X.to_sql("people", database, index=False)
    >>> rows = pd.read_sql(export.to_sql(model, "people", dialect="sqlite"), database)
    >>> bool(abs(rows.repaired - model.predict_proba(X)[:, 1]).max() < 1e-9)
    True
    >>> database.close()
    """
    check_option(dialect, "dialect", DIALECTS)
    parts = table.split(".") if isinstance(table, str) else table
    is_list = isinstance(parts, list | tuple) and 1 <= len(parts) <= 3
    if not is_list or not all(isinstance(each, str) for each in [*parts, name]):
        raise ValueError(
            "table must be a name, after at most a catalog and a schema, and name a "
            f"string; got a {type(table).__name__} and {name!r}."
        )
    _require("sqlglot")
    from skmc.export._sql import write_sql

    return write_sql(_with_inputs(deploy(model, score_name)), parts, dialect, name)


def to_onnx(model: Any, *, score_name: str | None = None) -> Any:
    """Return a repair, or a size-regularised network, as an ONNX model.

    Each column that is read is an input of shape (n, 1), named as the column. A
    network's embedding column has the shape (n, n_numbers).
    Categories are strings. A missing one is "<NA>" or "", whichever is no category of
    its column; the model's metadata has that string for each input, under "missing".
    All else is doubles, with NaN where it is missing; dates and durations are in
    seconds, dates since 1970 in UTC.

    Parameters
    ----------
    model : estimator
        A fitted repair with built-in auditors, or a fitted network.
    score_name : str, default=None
        For a repair that wraps a model: the input that takes that model's score. See
        :func:`to_sql`.

    Returns
    -------
    model : onnx.ModelProto
        Its one output is "prediction", of shape (n, 1), or "probabilities", of shape
        (n, n_classes). A network with a margin loss gives its "margin". If an input
        has that name, the output's ends in "_". A row that ``predict`` would refuse
        gets NaN.

    Examples
    --------
    >>> from skmc import MulticalibratedClassifier, datasets, export
    >>> X, y = datasets.make_subgroup_gap(5_000, return_X_y=True, random_state=0)
    >>> model = MulticalibratedClassifier(score_column="score", features=["sex"])
    >>> [each.name for each in export.to_onnx(model.fit(X, y)).graph.input]
    ['score', 'sex']
    """
    _require("onnx")
    from skmc.export._onnx import write_network, write_repair

    if not hasattr(model, "to_graph"):
        return write_repair(_with_inputs(deploy(model, score_name)))
    check_is_fitted(model)
    if score_name is not None:
        raise ValueError("score_name is for a repair that wraps a model.")
    return write_network(model)


def _with_inputs(deployed: Deployed) -> Deployed:
    """Return ``deployed``, or raise ValueError if it reads no input at all."""
    if not deployed.input_names:
        raise ValueError("This repair reads no score and no column: it is a constant.")
    return deployed


def _require(package: str) -> None:
    """Raise ImportError, with the command to install it, if a package is missing."""
    if find_spec(package) is None:
        raise ImportError(f"This export needs {package}: pip install {package}")
