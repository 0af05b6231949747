"""Collect what every export format needs from a fitted repair."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skmc._binning._coding import UNKNOWN_BIN, CategoryCoding, Coding
from skmc._boosting._monotone import TiltedRound
from skmc._boosting._repair import Repair
from skmc._boosting._stages import PastOnly, Round
from skmc._estimands._outputs import refuse_outputs
from skmc._frames._categories import ISO_DATE
from skmc._utils._messages import short_list
from skmc.auditors._boosted_trees import BoostedTrees
from skmc.auditors._linear import Effects
from skmc.auditors._patches import Patches
from skmc.calibration._base import BaseMulticalibrated


@dataclass(frozen=True)
class Deployed:
    """A fitted repair that can be exported, with the names of its score inputs."""

    repair: Repair
    score_names: list[str]  # none if the score is a constant
    refuses_unknown: bool
    is_rate_table: bool  # whether it was fitted with auditors="offsets"

    @property
    def input_names(self) -> list[str]:
        """The names of the exported model's inputs: the scores, then the columns."""
        columns = [coding.name for coding in self.repair.features.codings]
        return list(dict.fromkeys(self.score_names + columns))

    @property
    def imputes(self) -> bool:
        """Whether a row with unknown values gets an average over imputations."""
        if self.is_rate_table or not self.repair.chains[0]:
            return False
        return any(map(may_be_unknown, self.repair.features.codings))

    def corrections(self) -> Iterator[Any]:
        """Yield the fitted corrections of the first fold model, in order."""
        for stage in self.repair.chains[0]:
            if isinstance(stage, PastOnly):
                stage = stage.stage
            if isinstance(stage, Round):
                yield from stage.corrections
            elif isinstance(stage, TiltedRound):
                yield from (stage.offset, stage.stretch)


def deploy(model: Any, score_name: str | None) -> Deployed:
    """Check that a fitted estimator can be exported, and return it as ``Deployed``.

    Raise an error if it is not a repair, or if its auditors are a user's own regressor,
    which only Python can run.
    """
    if not isinstance(model, BaseMulticalibrated):
        raise TypeError(
            f"{type(model).__name__} is no repair. Give a MulticalibratedRegressor or "
            "MulticalibratedClassifier: of a search, its best_estimator_; of a "
            "pipeline, its last step. Networks go to ONNX only."
        )
    model._estimand.require("export")
    check_is_fitted(model)
    refuse_outputs(model, "export")
    if embeddings := [each.name for each in model._repair.features.embeddings.values()]:
        raise ValueError(
            f"The repair searches the neighbours of {short_list(embeddings)}, which no "
            "export can do. Use skmc.save, or leave the embedding out of features."
        )
    names = _score_names(model, score_name)
    repair = model._repair
    # Only the argument tells the family of a repair that kept no correction.
    is_rate_table = repair.is_rate_table if repair.chains[0] else model._is_rate_table
    deployed = Deployed(repair, names, model.handle_unknown == "error", is_rate_table)
    for correction in deployed.corrections():
        if not isinstance(correction, BoostedTrees | Patches | Effects):
            raise ValueError(
                "A repair whose auditors are your own regressor cannot be exported. "
                "Use auditors='trees', 'segments', 'linear' or 'offsets'."
            )
    return deployed


def _score_names(model: BaseMulticalibrated, score_name: str | None) -> list[str]:
    """Return the names of the exported model's score inputs.

    They are the score columns of X or, for a wrapped model, new names that no feature
    has: one name, or one for each class if there are more than two.
    """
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


def may_be_unknown(coding: Coding) -> bool:
    """Tell whether a column lacks a bin for missing values or for unseen categories."""
    lacks_other = isinstance(coding, CategoryCoding) and None not in coding.bin_of
    return lacks_other or coding.missing_bin == UNKNOWN_BIN


def category_bins(coding: CategoryCoding) -> tuple[dict[Any, int], int, int]:
    """Return {category: bin}, the bin of missing values, and that of all others.

    The dict also lists equivalent forms: both Unicode normal forms of a string, a date
    as databases write it, and the float32 rounding of a float.
    """
    bins = dict(coding.bin_of)
    other = bins.pop(None, UNKNOWN_BIN)
    for category, code in list(bins.items()):
        if isinstance(category, str):
            variants: Any = [unicodedata.normalize(f, category) for f in ("NFC", "NFD")]
            if ISO_DATE.fullmatch(category):
                day, time = category[:10], category[11:] or "00:00:00"
                variants += [day, f"{day} {time}"]
        elif isinstance(category, float):
            variants = [float(np.float32(category))]
        else:
            variants = []
        bins |= {
            variant: code
            for variant in variants
            if coding.matching_category(variant) == category
        }
    return bins, coding.missing_bin, other


def spellings(category: Any) -> list[str]:
    """Return the strings that a number or bool may be written as, such as "1", "1.0".

    The list is empty for a category that is a string already.
    """
    if isinstance(category, str):
        return []
    if isinstance(category, bool):
        return [str(category), str(category).lower(), str(int(category))]
    if not float(category).is_integer():
        if abs(category) < 1e30:  # within the range of float32
            return [str(category), str(np.float32(category))]
        return [str(category)]
    return [str(int(category)), f"{int(category)}.0", str(category)]
