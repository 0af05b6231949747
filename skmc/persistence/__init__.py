"""The saved form of a model: plain, versioned data that runs no code."""

from skmc.persistence._files import load, save

__all__ = ["load", "save"]
