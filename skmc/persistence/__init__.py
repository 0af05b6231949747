"""The saved form of a repair: plain, versioned data that runs no code."""

from skmc.persistence._files import load, save

__all__ = ["load", "save"]
