"""How skmc's objects are stored, so that later releases can move and change them."""

import importlib
import warnings
from dataclasses import fields
from typing import Any, ClassVar

RELEASE = "0.1.0"
# Of pickles, and of the files of ``skmc.save``, which hold the same records.
VERSION = 2

Fields = dict[str, Any]

_RECORDS: dict[str, type["Record"]] = {}
_ROOMS_WITH_RECORDS = "calibration", "metrics", "monitoring", "neural_network"


def _check_version(version: Any, name: str) -> None:
    if version not in range(1, VERSION + 1):
        raise ValueError(
            f"This pickle of a {name} has state version {version}, and this skmc reads "
            f"version {VERSION} and older. Upgrade skmc."
        )


class Versioned:
    """A public class whose pickles later releases migrate, and earlier ones refuse."""

    def __getstate__(self) -> Fields:
        import sklearn.base  # here, so that importing skmc does not wait for it

        state = vars(self) | {"_skmc_state_version": VERSION}
        if isinstance(self, sklearn.base.BaseEstimator):
            # scikit-learn stamps only the estimators of its own modules.
            state["_sklearn_version"] = sklearn.__version__
        return state

    def __setstate__(self, state: Fields) -> None:
        import sklearn.exceptions

        state = dict(state)
        version = state.pop("_skmc_state_version", None)
        _check_version(version, type(self).__name__)
        stamp = state.pop("_sklearn_version", sklearn.__version__)
        if stamp != sklearn.__version__:
            warning = sklearn.exceptions.InconsistentVersionWarning(
                estimator_name=type(self).__name__,
                current_sklearn_version=sklearn.__version__,
                original_sklearn_version=stamp,
            )
            warnings.warn(warning, stacklevel=2)
        vars(self).update(state)
        if version < VERSION:
            self._migrate(version)

    def _migrate(self, version: int) -> None:
        """Bring attributes that were stored with this older version up to date."""


class Record:
    """A private dataclass. It is stored under its tag, and so is free to move."""

    tag: ClassVar[str]

    def __init_subclass__(cls, tag: str) -> None:
        cls.tag = tag
        _RECORDS[tag] = cls

    def stored(self) -> Fields:
        """Return the fields, in the form in which they are stored."""
        return {f.name: getattr(self, f.name) for f in fields(self)}  # type: ignore[arg-type]

    @classmethod
    def from_stored(cls, stored: Fields, version: int) -> Fields:
        """Return today's fields, from those that this version stored."""
        return stored

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self.tag, VERSION, self.stored())

    def __setstate__(self, state: Fields) -> None:
        # Only the pickles of version 1 name the class, and so come this way.
        vars(self).update(self.from_stored(dict(state), 1))


def restore(tag: str, version: int, stored: Fields) -> Record:
    """Rebuild a record. Pickles name this function, so it must stay where it is."""
    _check_version(version, tag)
    for room in _ROOMS_WITH_RECORDS:
        if tag not in _RECORDS:  # a fresh process has imported none of them
            importlib.import_module(f"skmc.{room}")
    kind = _RECORDS[tag]
    return kind(**kind.from_stored(stored, version))
