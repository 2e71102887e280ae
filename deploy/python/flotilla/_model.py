"""A trained model."""

import json
import os
import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from . import _native
from ._calls import interruptibly
from ._data import Data, StrPath, native_data
from ._errors import UsageError
from ._folder import ModelFolder
from ._logging import log_level_for_call
from ._notebook import framed
from ._options import arguments_of


class Model:
    """A trained model, from `train` or `load`. Any thread may use it, and it can be pickled.

    A notebook displays its report. It stands for its folder wherever a path is wanted.

    Attributes:
        summary: What the job's summary.json holds, such as the metrics under "holdout" and
            "eval". It is empty if the model was loaded without its output folder.
    """

    __module__ = "flotilla"

    def __init__(self, folder: ModelFolder) -> None:
        folder.note_model()
        self._folder = folder
        self._report = folder.text_of("report.html")
        self.summary: dict[str, Any] = json.loads(folder.text_of("summary.json") or "{}")

    @cached_property
    def _loaded(self) -> _native.LoadedModel:
        self._folder.check_model()
        loaded = _native.LoadedModel.load(os.fsencode(self._folder.path))
        self._folder.check_model()
        return loaded

    @property
    def labels(self) -> list[str]:
        """The columns that the model predicts."""
        return self._loaded.labels

    @property
    def classes(self) -> list[str]:
        """For the softmax loss, the classes in the order of `predict`'s columns."""
        return self._loaded.classes

    def predict(
        self, data: Data, *, log_level: str | None = None, **options: object
    ) -> npt.NDArray[np.floating]:
        """Returns each row's probability, or for the squared loss its number, in order.

        With several `classes` or `labels`, the array has a column for each. The options are
        those by which `flotilla predict` reads data, such as `allow_drift` and `max_bad_rows`.
        A bad row that is skipped gets NaN.
        """
        arguments = arguments_of(options)
        with log_level_for_call(log_level):
            model, rows = self._loaded, native_data(data)
            return np.asarray(interruptibly(lambda stop: model.predict(rows, arguments, stop)))

    def evaluate(
        self, data: Data, *, log_level: str | None = None, **options: object
    ) -> dict[str, Any]:
        """Returns the metrics that `flotilla evaluate` prints, such as "auc" and "log_loss".

        The options are that command's, such as `group`, `by` and `weight`.
        """
        arguments = arguments_of(options)
        with log_level_for_call(log_level):
            model, rows = self._loaded, native_data(data)
            text = interruptibly(lambda stop: model.evaluate(rows, arguments, stop))
        return dict(json.loads(text))

    def save(self, path: StrPath) -> None:
        """Writes a new folder, for `load`, `init_from` and the command. It appears whole."""
        target = Path(path).expanduser().absolute()
        if target.exists() and not (target.is_dir() and not any(target.iterdir())):
            raise UsageError(f"{os.fspath(path)!r} exists already; save to a new folder")
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".saving-", dir=target.parent) as stage:
            draft = Path(stage, "draft")
            draft.mkdir()
            self._folder.copy_to(draft)
            draft.rename(target)

    def __fspath__(self) -> str:
        self._folder.check_model()
        return str(self._folder.path)

    def __reduce__(self) -> tuple[Callable[..., "Model"], tuple[dict[str, bytes]]]:
        folder = self._folder
        files = {str(file): (folder.path / file).read_bytes() for file in folder.kept_files()}
        folder.check_model()
        return unpickle, (files,)

    def __repr__(self) -> str:
        return f"<flotilla.Model in {str(self._folder.path)!r}>"

    def _repr_html_(self) -> str | None:
        return framed(self._report) if self._report else None


def load(path: StrPath) -> Model:
    """Opens a job's output folder, the model/ folder in it, or a model of Paddle's."""
    model = Model(ModelFolder(Path(path).expanduser()))
    _ = model._loaded  # A missing or damaged model should show now.
    return model


def unpickle(files: dict[str, bytes]) -> Model:
    folder = ModelFolder.temporary()
    for name, content in files.items():
        (folder.path / name).parent.mkdir(parents=True, exist_ok=True)
        (folder.path / name).write_bytes(content)
    return Model(folder)
