"""Python's programs as the real processes of a job."""

import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from views import LAUNCH, REPOSITORY, output_of, views

# This is examples/from_files.cc in Python.
FROM_FILES = """
import flotilla as fl
from flotilla import layers

fleet = fl.Fleet()
fleet.init()
schema = fl.DataSchema.infer("../rows.csv", format="csv")
inputs = schema.add_inputs()
limits = fl.TableLimits(min_count=5)
fields = [
    layers.sequence_pool(
        layers.sparse_embedding(slot.ids, 8, param_attr="embedding", limits=limits), "sum"
    )
    for slot in inputs.slots
]
logit = layers.fc(layers.fc(layers.concat(fields, 1), 32, act="relu"), 1)
probability = layers.sigmoid(logit)
loss = layers.mean(layers.sigmoid_cross_entropy_with_logits(logit, inputs.label))
fleet.distributed_optimizer(fl.Adagrad(0.05)).minimize(loss)
if fleet.is_server():
    fleet.init_server()
    fleet.run_server()
else:
    fleet.init_worker()
    dataset = fl.QueueDataset(schema, "../rows.csv", fleet, shuffle_buffer=10_000)
    for epoch in range(3):
        fl.train_from_dataset(fleet.main_program(), dataset, fetch_list=[loss], fetch_info=["loss"])
    if fleet.is_first_worker():
        metadata = {"schema": schema.serialize()}
        fleet.save_inference_model("model", inputs.all, [probability], metadata=metadata)
    fleet.stop_worker()
"""

# This is examples/resumable.cc in Python. One process signals itself after 700 steps, once.
RESUMABLE = """
import math, os, sys
from pathlib import Path
import numpy as np
import flotilla as fl
from flotilla import layers

def batch_for(step, rank):
    x = np.array([[math.sin(step * 16 + i + 0.5 * rank)] for i in range(16)], "float32")
    return {"x": x, "y": x * x}

fleet = fl.Fleet()
fleet.init()
hidden = layers.dropout(layers.fc(layers.data("x", [-1, 1]), 64, act="relu"), 0.1)
output = layers.fc(hidden, 1)
loss = layers.mean(layers.square_error_cost(output, layers.data("y", [-1, 1])))
test = fl.default_main_program().clone(True)
fleet.distributed_optimizer(fl.Adam(0.01)).minimize(loss)
fleet.keep_checkpoints("checkpoints", every_steps=500)
if fleet.is_server():
    Path(f"server-{fleet.server_index()}").write_text(str(os.getpid()))
    fleet.init_server()
    fleet.run_server()
    sys.exit()
fleet.init_worker()
executor = fl.Executor()
at = fleet.resume() or fl.Position()
print("from", at.rows // 16, file=sys.stderr)
while at.rows < 1200 * 16:
    executor.run(fleet.main_program(), batch_for(at.rows // 16, fleet.worker_index()))
    at.rows += 16
    fleet.set_position(at)
    if at.rows == 700 * 16 and fleet.worker_index() == 1 and not Path("signalled").exists():
        Path("signalled").touch()
        victim = int(Path("server-0").read_text()) if sys.argv[1] == "server" else os.getpid()
        os.kill(victim, int(sys.argv[2]))
fleet.barrier_worker()
if fleet.is_first_worker():
    print("held-out error %.9g" % executor.run(test, batch_for(-1, 0), [loss])[0].item())
fleet.stop_worker()
"""

COLLECTIVES = """
import os
import flotilla as fl
from flotilla import layers

fleet = fl.Fleet()
fleet.init()
loss = layers.mean(layers.fc(layers.data("x", [-1, 1]), 1))
fleet.distributed_optimizer(fl.SGD(), fl.DistributedStrategy("async")).minimize(loss)
if fleet.is_server():
    fleet.init_server()
    fleet.run_server()
    raise SystemExit
fleet.init_worker()
rank = fleet.worker_index()
if (child := os.fork()) == 0:
    try:
        fleet.barrier()
    except fl.Error as error:
        raise SystemExit(7 if "forked" in str(error) else 8)
assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
assert [one.tolist() for one in fleet.all_gather([rank])] == [[0], [1]]
assert [one.item() for one in fleet.all_to_all([rank, 10 + rank])] == [10 * rank, 10 * rank + 1]
assert fleet.all_reduce([rank + 0.5], "max") == 1.5
assert fl.metrics.acc(fleet, rank, 2) == 0.25
counts = fl.metrics.AucStatistics()
counts.update([[0.2], [0.6]] if rank else [[0.4], [0.8]], [[1 - rank]] * 2)
assert fl.metrics.auc(fleet, counts.stat_pos, counts.stat_neg) == 0.75
fleet.stop_worker()
print("checked")
"""

WAITS = """
import sys, threading
import flotilla as fl
from flotilla import layers

loss = layers.mean(layers.fc(layers.data("x", [-1, 1]), 1))
wait, endpoint = sys.argv[1:]
if wait == "server":
    import polars  # It puts a handler of its own in front of Python's.
if wait in ("server", "worker"):
    fleet = fl.Fleet()
    fleet.init(fl.UserDefinedRoleMaker(role=wait, worker_num=1, server_endpoints=[endpoint]))
    fleet.distributed_optimizer(fl.SGD()).minimize(loss)
    serve = lambda: (fleet.init_server(), fleet.run_server())
    call = fleet.init_worker if wait == "worker" else serve
elif wait == "data":
    call = lambda: fl.DataSchema.infer("rows.csv", pipe_command="sleep 200")
else:
    fl.SGD().minimize(loss)
    transpiler = fl.DistributeTranspiler()
    transpiler.transpile(pservers=[endpoint])
    main, startup = transpiler.get_pserver_programs(endpoint)
    if wait == "serve":
        fl.Executor().run(startup)
    call = transpiler.connect if wait == "connect" else lambda: fl.Executor().run(main)

# The other thread gets the GIL only once the call has let go of it.
sys.setswitchinterval(1000)
is_calling = threading.Event()
threading.Thread(target=lambda: (is_calling.wait(), print("waiting", flush=True))).start()
try:
    is_calling.set()
    call()
except KeyboardInterrupt:
    print(fl.DataSchema.infer("rows.csv").labels())
"""


def launched(folder, *command):
    Path(folder).mkdir(exist_ok=True)
    done = subprocess.run(
        [*LAUNCH, *command], cwd=folder, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def twin(name):
    return str(REPOSITORY / "build" / "bin" / name)


def test_a_job_over_files_saves_the_bytes_of_its_cpp_twin():
    views(3000).rename(columns={"clicked": "label"}).to_csv("rows.csv", index=False)
    launched("cpp", twin("from_files"), "../rows.csv")
    launched("python", sys.executable, "-c", FROM_FILES)
    saved = [Path(side, "model/model.flotilla").read_bytes() for side in ("cpp", "python")]
    assert saved[0] == saved[1]


@pytest.mark.parametrize(
    ("victim", "number"),
    [("trainer", signal.SIGKILL), ("server", signal.SIGKILL), ("server", signal.SIGTERM)],
)
def test_a_job_that_loses_a_process_ends_as_its_calm_cpp_twin(victim, number):
    (expected,) = (
        line
        for line in launched("cpp", twin("resumable"), "1200").splitlines()
        if "held-out" in line
    )
    log = launched("python", sys.executable, "-c", RESUMABLE, victim, str(int(number)))
    assert expected in log.splitlines()
    first, resumed = (int(line.split()[1]) for line in log.splitlines() if line.startswith("from "))
    assert first == 0
    assert resumed >= (700 if number == signal.SIGTERM else 500)


def test_trainers_combine_arrays_and_a_fork_leaves_the_job_alone():
    assert "checked" in launched("job", sys.executable, "-c", COLLECTIVES)


@pytest.mark.parametrize("wait", ["server", "worker", "serve", "connect", "data"])
def test_ctrl_c_ends_a_wait_and_the_process_can_go_on(wait):
    Path("rows.csv").write_text("label,ad\n0,a\n1,b\n")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        endpoint = f"127.0.0.1:{spare.getsockname()[1]}"
    command = [sys.executable, "-c", WAITS, wait, endpoint]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "waiting\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == "['label']\n"
        finally:
            process.kill()


def test_the_two_towers_learn_alone_and_on_a_cluster():
    script = REPOSITORY / "examples" / "two_towers.py"
    for log in (output_of(sys.executable, script), launched("job", sys.executable, script)):
        assert int(log.partition("right on ")[2].partition("%")[0]) >= 95
