"""Fixtures for the cluster tests, which ./run test-cluster starts in namespaces of their own."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from support import REPOSITORY, Network, Processes, libsvm_rows, sh


@pytest.fixture(scope="session", autouse=True)
def sandbox():
    """Checks that the tests are in namespaces of their own, and sets up /run and name lookup."""
    if os.getppid() != 1 or len(sh("ip -oneline link show up").splitlines()) != 0:
        pytest.exit("these tests change mounts and networks, so start them with ./run test-cluster")
    sh("mount -t tmpfs tmpfs /run && ip link set lo up")
    for name in ("hosts", "resolv.conf"):
        sh(f"touch /run/{name} && mount --bind /run/{name} /etc/{name}")
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            del os.environ[name]


@pytest.fixture(scope="session", autouse=True)
def installation(sandbox):
    """Unpacks the release archive. The tests use the command and the scripts in it."""
    with tempfile.TemporaryDirectory(prefix="flotilla-") as folder:
        os.chmod(folder, 0o755)
        (archive,) = (REPOSITORY / "build/packages").glob("*.tar.gz")
        sh(f"tar -xf '{archive}' --strip-components 1", cwd=folder)
        os.environ["PATH"] = f"{folder}/bin:{os.environ['PATH']}"
        yield Path(folder)


@pytest.fixture(autouse=True)
def folder(monkeypatch):
    """Makes a current folder that any user may write to, with the data file "rows" in it.

    Its path is kept short, because the path of a Unix socket has a limited length.
    """
    path = Path(tempfile.mkdtemp(prefix="flotilla-"))
    path.chmod(0o777)
    (path / "rows").write_text(libsvm_rows(2000))
    monkeypatch.chdir(path)
    yield path
    shutil.rmtree(path)


@pytest.fixture
def network(folder):
    with Network(["a", "b", "c"]) as made:
        yield made


@pytest.fixture
def processes(network):
    with Processes() as started:
        yield started
