import pytest
from live import running

__all__ = ["running"]


@pytest.fixture(autouse=True)
def known_job(running, monkeypatch):
    """Gives every launcher the token and the id with which another can add trainers."""
    monkeypatch.setenv("FLOTILLA_JOB_TOKEN", "a-secret-for-tests")
    monkeypatch.setenv("PADDLE_JOB_ID", "tormented")
