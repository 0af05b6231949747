"""The saved form of a correction: plain, versioned data that runs no code."""

from skmc.persistence._files import load, save

__all__ = ["load", "save"]
