"""Find the family that an argument names."""

from typing import Any

from sklearn.base import is_classifier

from skmc.auditors._boosted_trees import Trees
from skmc.auditors._linear import Linear
from skmc.auditors._offsets import Offsets
from skmc.auditors._patches import Segments
from skmc.auditors._protocol import Family
from skmc.auditors._regressor import Regressors

_FAMILIES: dict[str, Family] = {
    "trees": Trees(),
    "segments": Segments(),
    "linear": Linear(),
    "offsets": Offsets(),
}


def resolve_family(auditors: Any) -> Family:
    """Return the ``Family`` for an ``auditors=`` argument: a name or a regressor."""
    if isinstance(auditors, str) and auditors in _FAMILIES:
        return _FAMILIES[auditors]
    methods = ("fit", "predict", "get_params", "__sklearn_tags__")
    is_estimator = all(hasattr(auditors, method) for method in methods)
    if is_estimator and not isinstance(auditors, type) and not is_classifier(auditors):
        return Regressors(auditors)
    raise ValueError(
        f"auditors must be one of {', '.join(map(repr, _FAMILIES))}, or a "
        f"scikit-learn regressor; got {auditors!r}."
    )
