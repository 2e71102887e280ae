import contextlib

import pytest


@pytest.fixture
def running(tmp_path, monkeypatch):
    """Gives the test a folder, and a stack that ends the processes that it starts."""
    monkeypatch.chdir(tmp_path)
    with contextlib.ExitStack() as stack:
        yield stack
