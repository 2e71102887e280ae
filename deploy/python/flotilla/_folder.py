"""The folder that holds a model's files."""

import os
import shutil
import weakref
from pathlib import Path

from ._data import make_temporary_folder
from ._errors import Error

# What a copy of a job's folder needs to score rows, to show its results and to be trained on.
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

    def kept_files(self) -> list[Path]:
        """Lists all but the checkpoints and the logs, by their paths within the folder."""
        is_job = (self.path / "model").is_dir()
        files = []
        for entry in self.path.iterdir():
            if entry.is_file() and (entry.name in KEPT or not is_job):
                files.append(entry)
            elif entry.name in KEPT:
                files += [file for file in entry.rglob("*") if file.is_file()]
        return sorted(file.relative_to(self.path) for file in files)

    def copy_to(self, target: Path) -> None:
        for file in self.kept_files():
            (target / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.path / file, target / file)
        self.check_model()

    def _current_stamp(self) -> list[tuple[int, int]]:
        files = [self.path / "model.flotilla", self.path / "model" / "model.flotilla"]
        stats = [file.stat() for file in files if file.is_file()]
        return [(stat.st_ino, stat.st_mtime_ns) for stat in stats]


def remove_if_own(path: Path, owner: int) -> None:
    """A forked child leaves its parent's folder alone."""
    if os.getpid() == owner:
        shutil.rmtree(path, ignore_errors=True)
