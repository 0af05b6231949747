"""A fitted repair with the names of its inputs, and the check that it can leave."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skmc._data import UNKNOWN_BIN, LevelCoding
from skmc.auditors._boosted_trees import BoostedTrees
from skmc.auditors._linear import Effects
from skmc.auditors._patches import Patches
from skmc.calibration._base import BaseMulticalibrated
from skmc.calibration._monotone import TiltedRound
from skmc.calibration._repair import Repair
from skmc.calibration._stages import Round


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
    if model._estimand.coverage:
        raise ValueError(
            "MulticalibratedIntervals cannot be exported. For one end, without the "
            "conformal step, export a MulticalibratedRegressor(loss='quantile')."
        )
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


def level_bins(coding: LevelCoding) -> tuple[dict[Any, int], int, int]:
    """Return the bin of each level, of a missing one, and of any other."""
    bins = dict.fromkeys(coding.pooled, len(coding.levels))
    bins |= {level: code for code, level in enumerate(coding.levels)}
    other = bins.pop(None, UNKNOWN_BIN)
    for level, code in list(bins.items()):
        if isinstance(level, str):
            twins: Any = [unicodedata.normalize(f, level) for f in ("NFC", "NFD")]
        else:
            twins = [float(np.float32(level))] if isinstance(level, float) else []
        bins |= {twin: code for twin in twins if coding.twin_of(twin) == level}
    return bins, coding.missing_bin, other


def spellings(level: Any) -> list[str]:
    """Return a level as ``str`` writes it, in each type that may hold it."""
    if isinstance(level, str):
        return []
    if isinstance(level, bool):
        return [str(level), str(level).lower(), str(int(level))]
    if not float(level).is_integer():
        return [str(level), str(np.float32(level))][: 1 + (abs(level) < 1e30)]
    return [str(int(level)), f"{int(level)}.0", str(level)]
