"""These tests run against the installed wheel, each in an empty folder outside the checkout."""

import faulthandler
import signal
from pathlib import Path

import pytest

DEADLINE_SECONDS = 300

# A shell's background job starts with SIGINT ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    faulthandler.dump_traceback_later(DEADLINE_SECONDS, exit=True)
    yield
    faulthandler.cancel_dump_traceback_later()


@pytest.fixture
def importable_mishaps(monkeypatch):
    """Lets the programs that a test starts import mishaps.py."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
