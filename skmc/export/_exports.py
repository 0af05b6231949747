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

    Notes
    -----
    **In a rate table**, a range includes ``low`` and stops before ``high``. A value
    that fit never saw has the factor 1. With several classes, each has its own factors,
    and the results are scaled to sum to 1. Besides "base" and "group", these kinds of
    row appear where they apply, in this order:

    constant
        The score is ``value``, if the repair has none.
    complement
        Take 1 − score, if the column scores the first class.
    rank
        Interpolate the score between the points (``low``, ``value``), flat past their
        ends.
    score limits, limits
        Keep the score, or the prediction, between ``low`` and ``high``. Otherwise a
        score of 0 counts as about 1e-9.
    round
        Round to a whole number.

    **In other tables**, start with p, the score, and go down the rows. Those without a
    ``chain`` are:

    constant, line, rank, limits, round
        As above, with ``score_from`` and ``score_to`` as the ends. A line is ``slope``
        × p + ``offset``.
    expit, softmax
        The scores are logits; turn them into probabilities.
    log link, logit link, identity link, softmax link
        z is ln p, ln(p / (1 − p)), p, or ln p. Each chain starts from this z.
    mean of chains
        Average z over the chains, and turn it back into p.
    total
        Multiply p by ``factor``.

    Within a chain, take one ``step`` at a time:

    skip
        Leave out this step for rows later than those of the fit.
    line
        z = ``slope`` × z + ``offset``.
    centre, stretch
        z = c + (z − c) × s, before any offsets. c is the centre's ``value``, and s the
        product of the stretches' slopes, kept between 1/20 and 20.
    offset
        Add ``offset`` to z.
    trend, trend score
        Add the sum of the trends' slopes, times the trend score's ``value``.

    The last rows have no step:

    rare level
        Lists the categories that "is a rare level" refers to.
    band
        Gives each id the ``value`` that "shop is in band 3" refers to.
    stand-in
        A value that fit never saw is imputed by each of these in turn, and p is
        averaged with their ``value`` as weights, before the total.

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

    Notes
    -----
    **Types** need not be those that fit saw. Text that spells booleans or numbers is
    also read from such columns, and booleans from numbers or text. Text is compared
    letter for letter, whatever the collation. SQLite refuses durations. Elsewhere a
    month has 30 days, and a year 365 in PostgreSQL and 360 in DuckDB.

    **The score** of a wrapped model is its ``predict``, or its ``predict_proba`` for
    the second class, or its ``decision_function``. With ``score_scale="logit"`` it is
    the logit; of two logits, the second minus the first.

    **As a view**, a query other than a rate table's predicts for the whole table before
    any outer WHERE applies. It also reads the table twice, so store a random sample in
    a table first.

    **Limits.** PostgreSQL holds 1,664 values at once and SQLite 2,000; a repair that
    needs more is refused. In PostgreSQL, a score past ±1e250 may give NULL. Engines
    round in their own way, so a score within about 1e-15 of a bin's edge may fall on
    its other side.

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

    Notes
    -----
    The model needs opset 21 and ``ai.onnx.ml`` 5. ONNX Runtime 1.21 and 1.22 may take
    hours to load trees that split many categories, so use 1.23 or later. Networks read
    booleans as doubles.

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
