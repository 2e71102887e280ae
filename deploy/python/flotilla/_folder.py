"""The folder that holds a model's files."""

import os
import shutil
import weakref
from pathlib import Path

from ._data import make_temporary_folder
from ._errors import Error

# The first two score rows and describe the job, and training goes on from the others.
KEPT = ("model", "summary.json", "report.html", "job.json", "state")


class ModelFolder:
    """Notices if another job replaces the model, which would otherwise pass for this one."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._stamp: list[tuple[int, int]] = []

    @classmethod
    def temporary(cls) -> "ModelFolder":
        """The folder is removed with the last reference to the result."""
        folder = cls(make_temporary_folder())
        weakref.finalize(folder, remove_if_own, folder.path, os.getpid())
        return folder

    def note_model(self) -> None:
        self._stamp = self._current_stamp()

    def check_model(self) -> None:
        if self._current_stamp() != self._stamp:
            raise Error(f"the model in {str(self.path)!r} has been replaced or removed since")

    def text_of(self, name: str) -> str | None:
        file = self.path / name
        return file.read_text("utf-8") if file.is_file() else None

    def copy_to(self, target: Path) -> None:
        """Copies all but the checkpoints and the logs, into an existing folder."""
        is_job = (self.path / "model").is_dir()
        for source in self.path.iterdir():
            if source.is_file() and (source.name in KEPT or not is_job):
                shutil.copyfile(source, target / source.name)
            elif source.name in KEPT:
                shutil.copytree(source, target / source.name)
        self.check_model()

    def _current_stamp(self) -> list[tuple[int, int]]:
        files = [self.path / "model.flotilla", self.path / "model" / "model.flotilla"]
        stats = [file.stat() for file in files if file.is_file()]
        return [(stat.st_ino, stat.st_mtime_ns) for stat in stats]


def remove_if_own(path: Path, owner: int) -> None:
    """A forked child leaves its parent's folder alone."""
    if os.getpid() == owner:
        shutil.rmtree(path, ignore_errors=True)
