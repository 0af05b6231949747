"""Real and generated data to try skmc on. Nothing is downloaded."""

from skmc.datasets._bundled import load_adult, load_rand_hie
from skmc.datasets._generated import make_subgroup_gap

__all__ = ["load_adult", "load_rand_hie", "make_subgroup_gap"]
