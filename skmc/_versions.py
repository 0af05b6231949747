"""The version of what skmc's objects put into a pickle."""

from typing import Any, ClassVar

_KEY = "_skmc_state_version"


class Versioned:
    """Stamps pickles, so that later releases can migrate them and others refuse."""

    _state_version: ClassVar[int] = 1

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {_KEY: self._state_version}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.get(_KEY)
        if version not in range(1, self._state_version + 1):
            raise ValueError(
                f"This pickle of a {type(self).__name__} has state version {version}, "
                f"and this skmc reads version {self._state_version} and older. "
                "Upgrade skmc."
            )
        self.__dict__.update(
            {name: value for name, value in state.items() if name != _KEY}
        )
        self._migrate(state[_KEY])

    def _migrate(self, version: int) -> None:
        """Bring attributes that were stored with this version up to date."""
