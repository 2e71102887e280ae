"""The systems that the benchmark compares. Each can train on a workload and return a Result."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from peers import setting
from processes import expect_success, free_ports, started
from workloads import CACHE, FLOTILLA, Workload

# The flotilla command sets these allocator options for itself, so the peers get them too.
KEEP_FREED_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}

WHEEL = os.environ.get("FLOTILLA_BENCH_WHEEL", "")


@dataclass(frozen=True)
class Result:
    """The training speed of one run, and the AUC of its model on the held-out rows."""

    examples_per_second: float
    auc: float


def train_command(workload: Workload, rate: float = setting.LEARNING_RATE) -> list[object]:
    return [
        *(FLOTILLA, "train", "--data", workload.train, "--format", "criteo", "--output", "out"),
        *("--model", "dnn", "--hidden", ",".join(map(str, workload.hidden))),
        *("--embedding-dim", setting.WIDTH, "--min-count", 1, "--batch-size", workload.batch_size),
        # The peers train on every row, at one fixed rate.
        *("--holdout", 0, "--learning-rate", rate),
    ]


@dataclass(frozen=True)
class Flotilla:
    """One configuration of `flotilla train`."""

    name: str
    options: str

    def run(self, workload: Workload, seed: int = 0) -> Result:
        command = [*train_command(workload), "--epochs", workload.epochs, "--seed", seed]
        command += ["--eval-data", workload.test, *self.options.split()]
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "flotilla.log")
            with started(command, log) as process:
                expect_success(process, log)
            summary = json.loads(Path(folder, "out", "summary.json").read_text())
        return Result(summary["examples_per_second"], summary["eval"]["auc"])


@dataclass(frozen=True)
class Peer:
    """Another system, which a script in peers/ runs from its own virtual environment."""

    name: str
    script: str
    packages: tuple[str, ...]  # If there are none, the script runs in the current Python.
    roles: tuple[str, ...]  # Each process's role. The last process writes the result.
    variables: Mapping[str, str] = field(default_factory=dict)
    options: tuple[str, ...] = ()
    python_options: tuple[str, ...] = ()
    environment: str = ""  # The script whose environment it shares, if any.
    needs_wheel: bool = False

    @property
    def folder(self) -> Path:
        return CACHE / (self.environment or self.script)

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python" if self.packages else Path(sys.executable)

    def install(self) -> None:
        if not self.python.exists():
            subprocess.run([sys.executable, "-m", "venv", self.folder], check=True)
        pip = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([self.python, *pip, *self.packages], check=True)
        if self.needs_wheel:
            subprocess.run([self.python, *pip, "--force-reinstall", "--no-deps", WHEEL], check=True)

    def run(self, workload: Workload, seed: int = 0) -> Result:
        train, test = (path.with_suffix(".npz") for path in (workload.train, workload.test))
        with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
            command = [
                *(self.python, *self.python_options),
                Path(__file__).resolve().parent / "peers" / f"{self.script}.py",
                *("--train", train, "--test", test, "--folder", folder),
                *("--seed", seed, "--hidden", *workload.hidden, *self.options),
                *("--batch-size", workload.batch_size, "--epochs", workload.epochs),
                *("--ports", *free_ports(1 + self.roles.count("trainer"))),
            ]
            for index, role in enumerate(self.roles):
                rank = self.roles[index + 1 :].count(role)
                log = Path(folder, f"{self.name} {role} {rank}.log")
                arguments = [*command, "--role", role, "--rank", rank]
                variables = {**KEEP_FREED_MEMORY, **self.variables}
                process = stack.enter_context(started(arguments, log, variables))
            expect_success(process, log)
            result = np.load(Path(folder, "result.npz"))
            auc = roc_auc_score(setting.Rows.load(test).labels, result["scores"])
            return Result(float(result["speed"]), float(auc))


CLUSTER = "--server-num 1 --worker-num 2"
ASYNC = Flotilla("Flotilla async", f"{CLUSTER} --mode async")
SYNC = Flotilla("Flotilla sync", f"{CLUSTER} --mode sync")
BFLOAT16 = Flotilla("Flotilla async bf16", f"{ASYNC.options} --precision bf16")
ALONE = Flotilla("Flotilla one process", f"--threads {setting.CORES}")
PADDLE = Peer(
    "Paddle",
    "paddle_fleet",
    ("paddlepaddle==2.6.2", "protobuf==4.25.8", "numpy==1.26.4", "setuptools"),
    ("server", "trainer", "trainer"),
    # Without MKL_DEBUG_CPU_TYPE, Paddle's MKL uses only SSE2 on AMD processors.
    {"OMP_NUM_THREADS": "1", "MKL_DEBUG_CPU_TYPE": "5"},
)
SAME_SCRIPT = replace(
    PADDLE,
    name="Paddle's script on Flotilla",
    python_options=("-m", "flotilla.paddle"),
    needs_wheel=True,
)
TENSORFLOW = Peer(
    "TensorFlow",
    "tensorflow_ps",
    ("tensorflow-cpu==2.22.0",),
    ("server", "trainer", "trainer", "coordinator"),
)
PYTORCH = Peer("PyTorch", "pytorch_single", ("torch==2.16.0", "numpy"), ("trainer",))
BAGS = replace(
    PYTORCH, name="PyTorch's EmbeddingBag", script="pytorch_bags", environment=PYTORCH.script
)
OUR_TABLE = replace(
    BAGS,
    name="PyTorch with Flotilla's table",
    script="pytorch_on_flotilla",
    roles=("alone",),
    needs_wheel=True,
)
OUR_SERVER = replace(OUR_TABLE, name="PyTorch with Flotilla's server", roles=("server", "trainer"))
TORCHREC = Peer(
    "TorchRec's fused table",
    "torchrec_fused",
    ("torch==2.14.*", "fbgemm-gpu-cpu==1.9.0", "numpy"),
    ("trainer",),
)
