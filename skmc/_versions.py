"""The version of what skmc's objects put into a pickle."""

from typing import Any

STATE_VERSION = 1
_KEY = "_skmc_state_version"


class Versioned:
    """Stamps pickles, so that later releases can migrate them and others refuse."""

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {_KEY: STATE_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.get(_KEY)
        if version != STATE_VERSION:
            raise ValueError(
                f"This pickle of a {type(self).__name__} has state version {version}, "
                "and this skmc "
                f"reads version {STATE_VERSION}. Upgrade skmc."
            )
        self.__dict__.update(
            {name: value for name, value in state.items() if name != _KEY}
        )
