"""A fitted repair with the names of its inputs, and the check that it can leave."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skmc._binning._coding import UNKNOWN_BIN, CategoryCoding
from skmc._boosting._monotone import TiltedRound
from skmc._boosting._repair import Repair
from skmc._boosting._stages import Round
from skmc.auditors._boosted_trees import BoostedTrees
from skmc.auditors._linear import Effects
from skmc.auditors._patches import Patches
from skmc.calibration._base import BaseMulticalibrated


@dataclass(frozen=True)
class Deployed:
    """All that an export needs of a repair."""

    repair: Repair
    score_names: list[str]  # none if the score is a constant
    refuses_unknown: bool

    @property
    def input_names(self) -> list[str]:
        columns = [coding.name for coding in self.repair.features.codings]
        return list(dict.fromkeys(self.score_names + columns))

    def corrections(self) -> Iterator[Any]:
        for stage in self.repair.chains[0]:
            if isinstance(stage, Round):
                yield from stage.corrections
            elif isinstance(stage, TiltedRound):
                yield from (stage.offset, stage.stretch)


def deploy(model: Any, score_name: str | None) -> Deployed:
    """Refuse what is no repair, or holds a correction that only Python can run."""
    if not isinstance(model, BaseMulticalibrated):
        raise TypeError(
            f"{type(model).__name__} is no repair. Give a MulticalibratedRegressor or "
            "MulticalibratedClassifier: of a search, its best_estimator_; of a "
            "pipeline, its last step. Networks go to ONNX only."
        )
    model._estimand.require("export")
    check_is_fitted(model)
    names = _score_names(model, score_name)
    deployed = Deployed(model._repair, names, model.handle_unknown == "error")
    for correction in deployed.corrections():
        if not isinstance(correction, BoostedTrees | Patches | Effects):
            raise ValueError(
                "A repair whose auditors are your own regressor cannot be exported. "
                "Use auditors='trees', 'segments' or 'linear'."
            )
    return deployed


def _score_names(model: BaseMulticalibrated, score_name: str | None) -> list[str]:
    source = model._repair.source
    if model.estimator is None:
        if score_name is not None:
            raise ValueError("score_name is for a repair that wraps a model.")
        names = model._names
        return [str(names[at]) if names else f"x{at}" for at in source.positions]
    is_one = source.classes is None or len(source.classes) == 2
    ends = [""] if is_one else [f"_{label}" for label in np.asarray(source.classes)]
    for stem in ("score", "model_score") if score_name is None else (score_name,):
        if not {stem + end for end in ends} & {*model.features_}:
            return [stem + end for end in ends]
    raise ValueError(f"{stem!r} is a column of the repair. Give another score_name.")


def category_bins(coding: CategoryCoding) -> tuple[dict[Any, int], int, int]:
    """Return the bin of each level, of a missing one, and of any other."""
    bins = dict.fromkeys(coding.pooled, len(coding.categories))
    bins |= {category: code for code, category in enumerate(coding.categories)}
    other = bins.pop(None, UNKNOWN_BIN)
    for category, code in list(bins.items()):
        if isinstance(category, str):
            twins: Any = [unicodedata.normalize(f, category) for f in ("NFC", "NFD")]
        else:
            twins = [float(np.float32(category))] if isinstance(category, float) else []
        bins |= {
            twin: code for twin in twins if coding.matching_category(twin) == category
        }
    return bins, coding.missing_bin, other


def spellings(category: Any) -> list[str]:
    """Return a level as ``str`` writes it, in each type that may hold it."""
    if isinstance(category, str):
        return []
    if isinstance(category, bool):
        return [str(category), str(category).lower(), str(int(category))]
    if not float(category).is_integer():
        return [str(category), str(np.float32(category))][: 1 + (abs(category) < 1e30)]
    return [str(int(category)), f"{int(category)}.0", str(category)]
