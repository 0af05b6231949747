"""Write the numbers, dates and durations that name a bin."""

import numpy as np
import pandas as pd


def show_number(value: float, kind: str = "number") -> str:
    """Write a number, a date or a duration briefly."""
    if kind == "date":
        moment = np.datetime64(round(value), "s")
        return str(moment).replace("T00:00:00", "").replace("T", " ")
    if kind == "duration":
        return str(pd.Timedelta(seconds=value))
    value = float(value)
    if value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return f"{undo_float32_rounding(value):.12g}"


def undo_float32_rounding(value: float) -> float:
    """Return the short decimal that a float32 was rounded from, such as 0.1.

    For example, 0.10000000149 gives 0.1. Any other number is returned unchanged.
    """
    short = float(f"{value:.6g}")
    return short if abs(value) < 1e30 and float(np.float32(short)) == value else value
