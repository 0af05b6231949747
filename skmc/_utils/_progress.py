"""Progress bars for long work."""

from typing import Any

from tqdm import tqdm


def progress_bar(verbose: Any, title: str, unit: str, total: int | None = None) -> tqdm:
    """Return a bar on standard error, which shows only if ``verbose`` is true."""
    return tqdm(desc=title, unit=f" {unit}s", total=total, disable=not verbose)
