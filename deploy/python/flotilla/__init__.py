"""Trains click and recommendation models, in one process or on parameter servers.

>>> import flotilla as fl
>>> model = fl.train(frame, label="clicked", dense=["price"], model="deepfm")
>>> scores = model.predict(other_frame)
"""

from ._errors import DataError, Error, FileError, OutOfMemoryError, PeerLostError, UsageError
from ._logging import set_log_level
from ._model import Model, load
from ._native import version as __version__
from ._training import train

__all__ = [
    "DataError",
    "Error",
    "FileError",
    "Model",
    "OutOfMemoryError",
    "PeerLostError",
    "UsageError",
    "__version__",
    "load",
    "set_log_level",
    "train",
]
