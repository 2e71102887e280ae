"""A job whose parameters count its updates, so that a lost or a doubled one shows in any mode."""

import subprocess
import sys

import flotilla as fl
import pytest
from views import LAUNCH

pytestmark = pytest.mark.usefixtures("importable_mishaps")

SLICES, STEPS = 4, 300

# Each step has a gradient of -1 for the dense weight, for row 0, and for a row that is its alone.
PROGRAM = """
import signal, sys
import flotilla as fl
from flotilla import layers
from mishaps import run_role, signal_once

mode, slices, steps = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
fleet = fl.Fleet()
fleet.init()
ids = layers.data("ids", [None, 1], "int64")
zero = fl.initializer.constant(0)
rows = layers.sparse_embedding(ids, 1, param_attr=fl.ParamAttr("rows", zero))
weight = layers.create_parameter([1], attr=fl.ParamAttr("weight", zero))
total = layers.reduce_sum(rows) + layers.reduce_sum(weight)
strategy = fl.DistributedStrategy(mode=mode, slices=slices, replicas=2, loss_per_trainer=True)
fleet.distributed_optimizer(fl.SGD(1.0), strategy).minimize(total * -1)

def train(slice):
    slice.init_worker()
    executor, index = fl.Executor(), slice.worker_index()
    for step in range((slice.resume() or fl.Position()).rows, steps):
        executor.run(slice.main_program(), {"ids": [[0], [1 + index * steps + step]]})
        if index == 1 and step == steps // 3 + 5:
            signal_once("server", signal.SIGKILL)
        if index == 1 and step == steps * 2 // 3 + 5:
            signal_once("trainer", signal.SIGKILL)
        slice.set_position(fl.Position(rows=step + 1))
    slice.barrier_worker()
    if slice.is_first_worker():
        slice.save_inference_model("model", [ids], [total])
    slice.stop_worker()

run_role(fleet, train)
"""


@pytest.mark.parametrize("mode", ["sync", "ssp", "half-async", "async", "geo"])
def test_each_update_is_applied_once_though_a_server_and_a_trainer_are_killed(mode):
    program = [sys.executable, "-c", PROGRAM, mode, str(SLICES), str(STEPS)]
    job = subprocess.run([*LAUNCH, *program], capture_output=True, text=True, timeout=120)
    assert job.returncode == 0, job.stderr
    assert "and the job goes on without it" in job.stderr
    assert "takes over slice 1" in job.stderr
    assert "restarting the job" not in job.stderr

    updates = SLICES * STEPS
    # These two modes average the slices' updates, and the others add them up.
    one_update = 1 / SLICES if mode in ("sync", "geo") else 1
    scope = fl.load_inference_model("model").scope
    shared_row, *own_rows = scope.get_rows("rows", range(updates + 1)).ravel() / one_update
    assert own_rows == [1] * updates
    assert (shared_row, scope.get("weight").item() / one_update) == (updates, updates)
