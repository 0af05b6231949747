"""How skmc's objects are stored, so that later releases can move and change them.

Every stored object carries the ``VERSION`` that wrote it. A class whose stored form
changed after version n has a method ``_upgrade_from_<n>``, which turns that form into
the form of version n + 1. It is not told the version, and is called only for objects
of version n or older. So raising ``VERSION`` cannot run an old upgrade on new data.
"""

import importlib
import warnings
from collections.abc import Iterator
from dataclasses import fields
from typing import Any, ClassVar

RELEASE = "0.2.0"
# The version of the stored form, which pickles and ``skmc.save`` files share.
VERSION = 3
Fields = dict[str, Any]
RECORDS: dict[str, type["Record"]] = {}
_VERSION_KEY = "_skmc_state_version"
_PACKAGES_WITH_RECORDS = "calibration", "metrics", "monitoring", "neural_network"


def _upgrades(cls: type, version: Any) -> Iterator[Any]:
    """Yield the methods that bring an object of this version up to date, in order.

    Within one version, those of base classes come first.
    """
    if version not in range(1, VERSION + 1):
        raise ValueError(
            f"This pickle of a {cls.__name__} has state version {version}, and this "
            f"skmc reads version {VERSION} and older. Upgrade skmc."
        )
    for old_version in range(version, VERSION):
        name = f"_upgrade_from_{old_version}"
        for base in reversed(cls.__mro__):
            if name in vars(base):
                yield getattr(base, name)


class Versioned:
    """A public class whose pickles later releases upgrade, and earlier ones refuse.

    Its ``_upgrade_from_<n>(self)`` changes the attributes in place.
    """

    def __getstate__(self) -> Fields:
        import sklearn.base  # here, so that importing skmc does not wait for it

        state = vars(self) | {_VERSION_KEY: VERSION}
        if isinstance(self, sklearn.base.BaseEstimator):
            # scikit-learn stamps only the estimators of its own modules.
            state["_sklearn_version"] = sklearn.__version__
        return state

    def __setstate__(self, state: Fields) -> None:
        import sklearn.exceptions

        state = dict(state)
        upgrades = list(_upgrades(type(self), state.pop(_VERSION_KEY, None)))
        sklearn_version = state.pop("_sklearn_version", sklearn.__version__)
        if sklearn_version != sklearn.__version__:
            warning = sklearn.exceptions.InconsistentVersionWarning(
                estimator_name=type(self).__name__,
                current_sklearn_version=sklearn.__version__,
                original_sklearn_version=sklearn_version,
            )
            warnings.warn(warning, stacklevel=2)
        vars(self).update(state)
        for upgrade in upgrades:
            upgrade(self)


def from_attributes(cls: type[Versioned], attributes: Fields, version: int) -> Any:
    """Rebuild an object of a public class from the attributes that a version stored."""
    instance = cls.__new__(cls)
    instance.__setstate__(attributes | {_VERSION_KEY: version})
    return instance


class Record:
    """A private dataclass that is stored under a tag, so that its class can move.

    With ``in_files=True``, ``skmc.save`` may write it and ``skmc.load`` may build it,
    and its subclasses too. A field with ``metadata={"stored_as": name}`` is stored
    under that name. The static method ``_upgrade_from_<n>(stored)`` returns the stored
    fields of version n + 1.
    """

    tag: ClassVar[str]
    in_files: ClassVar[bool] = False

    def __init_subclass__(cls, tag: str, in_files: bool = False) -> None:
        if RECORDS.get(tag, cls).__module__ != cls.__module__:
            raise TypeError(f"The tag {tag!r} belongs to {RECORDS[tag]} already.")
        cls.tag = tag
        cls.in_files = in_files or cls.in_files
        RECORDS[tag] = cls

    @classmethod
    def _stored_names(cls) -> dict[str, str]:
        """Map the name of each field to the name under which it is stored."""
        own = fields(cls)  # type: ignore[arg-type]
        return {each.name: each.metadata.get("stored_as", each.name) for each in own}

    def to_stored(self) -> Fields:
        """Return the fields, in the form in which they are stored."""
        names = self._stored_names()
        return {stored: getattr(self, name) for name, stored in names.items()}

    @classmethod
    def from_stored(cls, stored: Fields) -> Fields:
        """Undo ``to_stored``: return the arguments of the constructor."""
        names = {stored: name for name, stored in cls._stored_names().items()}
        return {names.get(key, key): value for key, value in stored.items()}

    @classmethod
    def from_version(cls, stored: Fields, version: int) -> Fields:
        """Return the arguments of the constructor, from what this version stored."""
        for upgrade in _upgrades(cls, version):
            stored = upgrade(stored)
        return cls.from_stored(stored)

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self.tag, VERSION, self.to_stored())

    # skops stores an object by these two methods, and not by ``__reduce__``.
    def __getstate__(self) -> Fields:
        return self.to_stored() | {_VERSION_KEY: VERSION}

    def __setstate__(self, state: Fields) -> None:
        state = dict(state)
        version = state.pop(_VERSION_KEY, 1)  # version 1 did not stamp its records
        vars(self).update(self.from_version(state, version))


def restore(tag: str, version: int, stored: Fields) -> Record:
    """Rebuild a record. Pickles name this function, so it must stay where it is."""
    for package in _PACKAGES_WITH_RECORDS:
        if tag not in RECORDS:  # a fresh process has imported none of them
            importlib.import_module(f"skmc.{package}")
    if tag not in RECORDS:
        raise ValueError(
            f"This pickle holds a {tag!r}, which this skmc does not know. Upgrade skmc."
        )
    record_class = RECORDS[tag]
    return record_class(**record_class.from_version(stored, version))
