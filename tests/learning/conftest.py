import pytest


def pytest_configure(config):
    config.addinivalue_line("markers", "long_training: too slow to repeat under the sanitizers")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
