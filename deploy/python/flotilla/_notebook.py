"""What a notebook shows."""

import html
import importlib
import sys
from typing import Any


class ProgressBar:
    """Shows itself in a notebook's cell. Anywhere else it does nothing."""

    def __init__(self) -> None:
        self._display: Any = None
        ipython = sys.modules.get("IPython")
        if ipython and getattr(ipython.get_ipython(), "kernel", None):
            self._display = importlib.import_module("IPython.display").DisplayHandle()
            self._display.display(self._bundle(None, "Preparing"), raw=True)

    def show(self, share: float | None, text: str) -> None:
        """A share of None means that it is not known."""
        if self._display is not None:
            self._display.update(self._bundle(share, text), raw=True)

    @staticmethod
    def _bundle(share: float | None, text: str) -> dict[str, str]:
        value = "" if share is None else f' value="{share:.3f}"'
        markup = f"<progress{value}></progress> {html.escape(text)}"
        return {"text/plain": text, "text/html": markup}


def framed(page: str) -> str:
    """A frame keeps a whole page's styles from the notebook's own."""
    style = "width: 100%; height: 40em; border: 0"
    return f'<iframe title="Report" sandbox style="{style}" srcdoc="{html.escape(page)}"></iframe>'
