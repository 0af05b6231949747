"""The base class of results that can be written as HTML and JSON."""

from abc import ABC, abstractmethod
from os import PathLike

from skmc._render._json import as_json
from skmc._utils._files import write_text


class Result(ABC):
    """Base class that gives a result dataclass ``to_html`` and ``to_json``."""

    @abstractmethod
    def _page(self, whole: bool) -> str:
        """Return the HTML: a ``whole`` page, or a fragment for a notebook."""

    def _repr_html_(self) -> str:
        return self._page(whole=False)

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """Return the result as one page that needs no network.

        Parameters
        ----------
        path : str or path, default=None
            Also write the page to this file.

        Returns
        -------
        page : str
            The HTML.
        """
        return write_text(self._page(whole=True), path)

    def to_json(self, path: str | PathLike[str] | None = None) -> str:
        """Return every attribute as JSON, with tables as lists of rows.

        Parameters
        ----------
        path : str or path, default=None
            Also write the text to this file.

        Returns
        -------
        text : str
            The JSON. A number that is not finite is null.
        """
        return write_text(as_json(self), path)
