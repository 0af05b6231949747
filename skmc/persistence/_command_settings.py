"""How the ``skmc`` command read its files, as saved beside a repair or monitor."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary


class CommandSettings(NamedTuple):
    """The file-reading options of ``skmc fit`` or ``skmc monitor``, for later runs."""

    markers: tuple[str, ...]  # of a repair: the texts that were read as missing
    flags: dict[str, Any]  # other flags for reading a file


# Kept while the loaded object lives, so that saving it again in Python loses nothing.
_OF_LOADED: WeakKeyDictionary[Any, CommandSettings] = WeakKeyDictionary()


def remember_settings(loaded: Any, settings: CommandSettings) -> None:
    """Note the settings that were in the file from which an object was loaded."""
    _OF_LOADED[loaded] = settings


def settings_of(model: Any) -> CommandSettings:
    """Return the settings of the file that an object came from; empty ones if none."""
    return _OF_LOADED.get(model, CommandSettings((), {}))
