"""./run test-cluster starts these tests in namespaces of their own."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from support import REPOSITORY, Network, Processes, libsvm_rows, sh


@pytest.fixture(scope="session", autouse=True)
def sandbox():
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
    """The unpacked archive, whose command and scripts the tests use."""
    with tempfile.TemporaryDirectory(prefix="flotilla-") as folder:
        os.chmod(folder, 0o755)
        (archive,) = (REPOSITORY / "build/packages").glob("*.tar.gz")
        sh(f"tar -xf '{archive}' --strip-components 1", cwd=folder)
        os.environ["PATH"] = f"{folder}/bin:{os.environ['PATH']}"
        yield Path(folder)


@pytest.fixture(autouse=True)
def folder(monkeypatch):
    """The current folder, which any user may use. It is kept short for sockets' sake."""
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
