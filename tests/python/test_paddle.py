"""Scripts in Paddle's spelling, with no Paddle installed. tests/interop compares the numbers."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import flotilla as fl
import flotilla.paddle as paddle
import numpy as np
import pytest
from flotilla.paddle import fluid, nn, static
from numpy.testing import assert_allclose, assert_array_equal

F = nn.functional
JOB = ["--server_num", "2", "--worker_num", "2"]

READER = """
import paddle.distributed.fleet as fleet

class Reader(fleet.MultiSlotDataGenerator):
    def generate_sample(self, line):
        return lambda: [[("any name", [int(line)]), ("label", [int(line) % 2])], None]

Reader().run_from_stdin()
"""

# The ids from 10 up are never trained.
FLEET_SCRIPT = """
import sys
import numpy as np
import paddle
from paddle import nn, static
from paddle.distributed import fleet

fleet.init()
ids, label = static.data("ids", [None, 1], "int64"), static.data("label", [None, 1], "int64")
def table(name):
    attr = paddle.ParamAttr(name, nn.initializer.Uniform(1, 2))
    return nn.Embedding(12, 1, sparse=True, weight_attr=attr)
trained, frozen, unused = table("trained"), table("frozen"), table("unused")
frozen.weight.stop_gradient = True
rows = paddle.reshape(trained(ids) - frozen(ids), [-1, 1])
p = nn.functional.sigmoid(rows + paddle.create_parameter([1], "float32", "bias", is_bias=True))
loss = paddle.mean(nn.functional.log_loss(p, label.astype("float32")))
auc, _, (_, _, positives, negatives) = static.auc(p, label)
test = static.default_main_program().clone(for_test=True)
strategy = fleet.DistributedStrategy()
strategy.a_sync = sys.argv[1] != "sync"
strategy.a_sync_configs = {"k_steps": 4 if sys.argv[1] == "geo" else 0}
fleet.distributed_optimizer(paddle.optimizer.SGD(2.0), strategy).minimize(loss)
if fleet.is_server():
    fleet.init_server()
    fleet.run_server()
    sys.exit()

executor = static.Executor(paddle.CPUPlace())
executor.run(static.default_startup_program())
bias = static.global_scope().find_var("bias").get_tensor()
bias.set(np.array([0.25], "float32"), paddle.CPUPlace())
assert np.array(bias) == 0.25
fleet.init_worker()
if fleet.is_first_worker():
    static.save(static.default_main_program(), "start")
fleet.barrier_worker()
dataset = paddle.distributed.QueueDataset()
dataset.init(batch_size=10, use_var=[ids, label], pipe_command="python reader.py")
dataset.set_filelist(fleet.util.get_file_shard(["part-0", "part-1"]))
executor.train_from_dataset(static.default_main_program(), dataset)
if not fleet.is_first_worker():
    fleet.barrier_worker()  # Scripts let some trainers skip a barrier.
print("auc", fleet.metrics.auc(positives, negatives) > 0.9)
if fleet.is_first_worker():
    static.save(static.default_main_program(), "end")
    static.save_inference_model("served", [ids], [p], executor)
    every_id = np.arange(12)[:, None]
    np.save("tested", executor.run(test, {"ids": every_id, "label": every_id % 2}, [p])[0])
fleet.stop_worker()
"""

# The table counts shows and clicks. A second job loads it, and its shrink keeps the clicked ids.
ONLINE_SCRIPT = """
import os, sys
import paddle
from paddle import static
from paddle.distributed import fleet

fleet.init()
ids = static.data("ids", [None, 1], "int64", lod_level=1)
label = static.data("label", [None, 1], "int64")
click = paddle.cast(label, "float32")
show = paddle.full_like(click, 1)
entry = paddle.distributed.ShowClickEntry(show.name, click.name)
rows = static.nn.sparse_embedding(ids, [1, 3], entry=entry, param_attr="table")
p = static.nn.fc(static.nn.sequence_pool(rows, "sum"), 1, activation="sigmoid")
loss = paddle.mean(paddle.nn.functional.log_loss(p, click))
strategy = fleet.DistributedStrategy()
key = "table_parameters.table.accessor.ctr_accessor_param.delete_threshold"
strategy.sparse_table_configs = {"table": {key: 50}}
fleet.distributed_optimizer(paddle.optimizer.Adam(0.01), strategy).minimize(loss)
if fleet.is_server():
    fleet.init_server()
    fleet.run_server()
    sys.exit()

executor = static.Executor()
executor.run(static.default_startup_program())
fleet.init_worker()
if os.path.exists("saved"):
    fleet.load_model("saved", 0)
    fleet.shrink()
else:
    dataset = paddle.distributed.InMemoryDataset()
    dataset.init(batch_size=10, use_var=[ids, label], pipe_command="python reader.py")
    dataset.set_filelist([f"part-{fleet.worker_index()}"])
    dataset.preload_into_memory(1)
    dataset.wait_preload_done()
    dataset.global_shuffle(fleet, 1)
    executor.train_from_dataset(static.default_main_program(), dataset)
    fleet.save_persistables(executor, "saved")
print("rows", static.global_scope().native.table_size("table"))
fleet.stop_worker()
"""

# Only "counted" has settings. An id's score is a tenth of its sightings, on both trainers together.
DELTA_SCRIPT = """
import sys
import flotilla as fl
import numpy as np
import paddle
from paddle import static
from paddle.distributed import fleet

fleet.init()
ids = static.data("ids", [None, 1], "int64")
rows = [static.nn.sparse_embedding(ids, [1, 2], param_attr=name) for name in ("counted", "plain")]
total = paddle.sum(rows[0] + rows[1], axis=1)
settings = {
    "embed_sgd_param.name": "SparseNaiveSGDRule",
    "embed_sgd_param.naive.learning_rate": 0.25,
    "embed_sgd_param.adagrad.learning_rate": 9,
    "embedx_threshold": 100,
    "ctr_accessor_param.base_threshold": 0.3,
    "ctr_accessor_param.delta_threshold": 0.3,
    "ctr_accessor_param.delete_after_unseen_days": 0,
    **dict.fromkeys(sys.argv[1:], 1),
}
strategy = fleet.DistributedStrategy()
strategy.a_sync = False
strategy.sparse_table_configs = {
    "counted": {f"table_parameters.counted.accessor.{key}": x for key, x in settings.items()}
}
fleet.distributed_optimizer(paddle.optimizer.SGD(1.0), strategy).minimize(paddle.mean(total))
if fleet.is_server():
    fleet.init_server()
    fleet.run_server()
    sys.exit()

executor, scope = static.Executor(), static.global_scope().native
executor.run(static.default_startup_program())
fleet.init_worker()
def train_and_save(batch, folder, mode):
    executor.run(feed={"ids": np.array(batch)[:, None]})
    fleet.save_inference_model(executor, folder, ["ids"], total, mode=mode)
train_and_save([1, 1, 2, 2, 3], "base", 2)
train_and_save([1, 2, 2], "delta", 1)
served = fl.load_inference_model("base")
print("base", served.scope.get_rows("counted", [1, 2, 3]).tolist())
fl.load_persistables("delta", served.program, served.scope)
print("delta", served.scope.get_rows("counted", [1, 2, 3]).tolist())
fleet.shrink()
print("same day", scope.table_size("counted"))
fleet.save_persistables(executor, "day", mode=3)
executor.run(feed={"ids": np.array([[3]])})
fleet.shrink()
print("next day", scope.table_size("counted"), scope.table_size("plain"))
fleet.stop_worker()
"""

ONE_WEIGHT_SCRIPT = """
import numpy as np
import paddle
from paddle import static
from paddle.distributed import fleet

fleet.init()
ids, show = static.data("ids", [None, 1], "int64"), static.data("show", [None, 1])
entry = paddle.distributed.ShowClickEntry("show", "show")
rows = static.nn.sparse_embedding(ids, [1, 1], entry=entry, param_attr="table")
strategy = fleet.DistributedStrategy()
key = "table_parameters.table.accessor.embed_sgd_param.adam.initial_range"
strategy.sparse_table_configs = {"table": {key: 0.5}}
fleet.distributed_optimizer(paddle.optimizer.Adam(0.01), strategy).minimize(paddle.mean(rows))
executor = static.Executor()
executor.run(static.default_startup_program())
fleet.init_worker()
feed = {"ids": np.arange(200)[:, None], "show": np.ones((200, 1))}
print(f"largest {abs(executor.run(feed=feed, fetch_list=[rows])[0]).max():.1f}")
fleet.stop_worker()
"""

FLUID_SCRIPT = """
import paddle
import paddle.fluid as fluid
from paddle.fluid.incubate.fleet.base import role_maker
from paddle.fluid.incubate.fleet.parameter_server.distribute_transpiler import fleet

ids, label = (fluid.layers.data(name, [1], dtype="int64") for name in ("ids", "label"))
reader = fluid.layers.create_py_reader_by_data(4, [ids, label])
ids, label = fluid.layers.read_file(reader)
p = fluid.layers.fc(fluid.layers.embedding(ids, [10, 4], is_sparse=True), 2, act="softmax")
loss = fluid.layers.reduce_sum(fluid.layers.cross_entropy(p, label))
fleet.init(role_maker.PaddleCloudRoleMaker())
fleet.distributed_optimizer(fluid.optimizer.Adagrad(0.5)).minimize(loss)
if fleet.is_server():
    fleet.init_server()
    fleet.run_server()
else:
    fleet.init_worker()
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fleet.startup_program)
    examples = [([i % 10], [i % 2]) for i in range(400)]
    reader.decorate_paddle_reader(paddle.batch(lambda: examples, 8))
    reader.start()
    losses = []
    try:
        while True:
            losses.append(executor.run(fleet.main_program, fetch_list=[loss.name])[0][0])
    except fluid.core.EOFException:
        print(len(losses), "steps", losses[-1] < losses[0] / 20)
    fleet.stop_worker()
"""


def run(script, *arguments, launch=(), status=0):
    Path("script.py").write_text(script)
    command = [sys.executable, "-m", "flotilla.paddle", *launch, "script.py", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def rows():
    Path("reader.py").write_text(READER)
    for name in ("part-0", "part-1"):
        Path(name).write_text("".join(f"{i % 10}\n" for i in range(1000)))


@pytest.fixture
def executor():
    with (
        static.program_guard(static.Program(), static.Program()),
        static.scope_guard(static.Scope()),
        paddle.utils.unique_name.guard(),
    ):
        yield static.Executor()


def value_of(name):
    return np.array(static.global_scope().find_var(name).get_tensor())


def test_only_the_runner_and_its_children_import_it_as_paddle():
    script = """
import subprocess, sys
import paddle, paddle.nn.functional as F
from paddle.nn import functional
assert F is functional is paddle.nn.functional and paddle.distributed.fleet.init
subprocess.run("python -c 'import paddle; print(paddle.__name__)'", shell=True, check=True)
print(__name__, sys.argv[1:])
sys.exit(7)
"""
    assert run(script, "--a", "b c", status=7) == "flotilla.paddle\n__main__ ['--a', 'b c']\n"
    with pytest.raises(ModuleNotFoundError):
        __import__("paddle")


@pytest.mark.parametrize(
    ("line", "lacking"),
    [
        ("paddle.nn.GRU(1, 1)", "paddle.nn.GRU"),
        ("import paddle.vision", "paddle.vision"),
        ("paddle.jit.save(None, 'x')", "paddle.jit.save"),
        ("paddle.distributed.fleet.init(is_collective=True)", "Fleet with is_collective=True"),
        ("paddle.distributed.fleet.DistributedStrategy().amp = True", "DistributedStrategy.amp"),
    ],
)
def test_what_is_lacking_is_named_with_the_scripts_line(line, lacking):
    printed = run(f"import paddle\n\n{line}\n", status=1)
    assert f"script.py, line 3: Flotilla does not have {lacking};" in printed


@pytest.mark.parametrize("mode", ["sync", "async", "geo"])
def test_a_job_trains_and_every_id_keeps_a_value(rows, executor, mode):
    assert run(FLEET_SCRIPT, mode, launch=JOB).count("auc True") == 1
    start, end = static.load_program_state("start"), static.load_program_state("end")
    assert start["bias"] == 0.25
    for name in ("trained", "frozen", "unused"):
        assert start[name].shape == (12, 1) and (start[name] >= 1).all()
        first_idle = 10 if name == "trained" else 0
        assert_array_equal(end[name][first_idle:], start[name][first_idle:])
    expected = 1 / (1 + np.exp(end["frozen"] - end["trained"] - end["bias"]))
    assert_allclose(expected[:10, 0], np.arange(10) % 2, atol=0.1)
    assert_allclose(np.load("tested.npy"), expected, atol=1e-6)
    program, _, targets = static.load_inference_model("served", executor)
    (served,) = executor.run(program, {"ids": np.arange(12)[:, None]}, targets)
    assert_allclose(served, expected, atol=1e-6)


def test_a_job_loads_a_table_of_shows_and_clicks_and_shrinks_it(rows):
    assert "rows 10\n" in run(ONLINE_SCRIPT, launch=JOB)
    assert "rows 5\n" in run(ONLINE_SCRIPT, launch=JOB)


def test_a_table_follows_its_own_settings_through_every_mode_of_saving():
    printed = run(DELTA_SCRIPT, launch=JOB)
    assert "base [[-1.0, 0.0], [-1.0, 0.0], [0.0, 0.0]]\n" in printed
    assert "delta [[-1.0, 0.0], [-2.0, 0.0], [0.0, 0.0]]\n" in printed
    assert "same day 3\n" in printed
    assert "next day 1 3\n" in printed
    assert "embedx_sgd_param.adam.rate" in run(DELTA_SCRIPT, "embedx_sgd_param.adam.rate", status=1)


def test_a_row_of_one_weight_and_counts_starts_in_the_first_rules_range():
    assert "largest 0.5" in run(ONE_WEIGHT_SCRIPT)


def test_a_job_in_the_spelling_of_fluid():
    assert "50 steps True" in run(FLUID_SCRIPT, launch=JOB)


def test_persistables_load_with_no_startup_program_run(executor):
    x = fluid.layers.data("x", [3])
    y = fluid.layers.fc(x, 2)
    executor.run(fluid.default_startup_program())
    feed = {"x": np.ones((1, 3))}
    (before,) = executor.run(feed=feed, fetch_list=[y])
    fluid.io.save_persistables(executor, "saved")
    with fluid.scope_guard(fluid.Scope()):
        fluid.io.load_persistables(executor, "saved", fluid.default_main_program())
        assert_array_equal(executor.run(feed=feed, fetch_list=[y])[0], before)


def test_a_fetch_of_one_element_serves_as_a_number(executor):
    mean = fluid.layers.mean(fluid.layers.data("x", [2]))
    (cost,) = executor.run(feed={"x": [[1, 2]]}, fetch_list=[mean])
    assert (cost.shape, cost[0], float(cost), int(cost * 2)) == ((1,), 1.5, 1.5, 3)
    assert repr(cost) == "array([1.5], dtype=float32)"
    assert type(np.mean(cost)) is np.float32
    assert b"flotilla" not in pickle.dumps(cost)


def test_a_schedule_prevails_over_a_rate_that_is_loaded(executor):
    weight = paddle.create_parameter([1], "float32", "w", is_bias=True)
    rate = paddle.optimizer.lr.PiecewiseDecay([1], [1.0, 0.25])
    paddle.optimizer.SGD(rate).minimize(paddle.sum(weight))
    executor.run(static.default_startup_program())
    static.save(static.default_main_program(), "start")
    rate.step()
    executor.run()
    static.load(static.default_main_program(), "start")
    executor.run()
    assert value_of("w") == -0.25


def test_a_counters_last_declaration_gives_its_value(executor):
    for value in (1, 2):
        static.create_global_var([1], value, "float32", name="counter")
    executor.run(static.default_startup_program())
    assert value_of("counter") == 2


def test_a_name_that_the_script_did_not_make_is_not_fetched(executor):
    F.normalize(static.data("x", [None, 2]))
    with pytest.raises(fl.UsageError, match=r"no variable 'sqrt_0\.tmp_0'"):
        executor.run(feed={"x": [[3, 4]]}, fetch_list=["sqrt_0.tmp_0"])


def test_a_loss_of_probabilities_is_bounded_and_refuses_logits(executor):
    x = static.data("x", [None, 1]) + paddle.create_parameter([1], "float32", is_bias=True)
    loss = F.binary_cross_entropy(x, paddle.ones_like(x))
    paddle.optimizer.SGD(0.0).minimize(loss)
    executor.run(static.default_startup_program())
    assert executor.run(feed={"x": [[0], [1]]}, fetch_list=[loss])[0] == 50
    with pytest.raises(fl.UsageError, match=r"-0\.5, which is not a probability"):
        executor.run(feed={"x": [[-0.5]]}, fetch_list=[loss])


def test_an_axis_outside_the_shape_is_refused(executor):
    with pytest.raises(fl.UsageError, match="axis -3"):
        paddle.sum(static.data("x", [None, 2]), axis=-3)


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("contents", [pickle.dumps({"w": Payload()}), b"", b"w,1\n"])
def test_a_file_that_is_not_arrays_is_refused_and_runs_nothing(contents):
    Path("model.pdparams").write_bytes(contents)
    with pytest.raises(fl.DataError, match=r"model\.pdparams' is not a file of Paddle's arrays"):
        static.load_program_state("model")
    assert not Path("ran").exists()


@pytest.mark.parametrize("protocol", range(2, 6))
def test_arrays_are_read_in_every_protocol_and_layout(protocol):
    matrix = np.arange(6, dtype="float32").reshape(2, 3)
    arrays = {"plain": matrix, "columns": matrix.T, "big-endian": matrix.astype(">f4")}
    Path("model.pdparams").write_bytes(pickle.dumps(arrays, protocol))
    read = static.load_program_state("model")
    assert read.keys() == arrays.keys()
    for name, values in arrays.items():
        assert_array_equal(read[name], values)
