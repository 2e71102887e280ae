"""Ops whose callbacks are Python functions."""

import itertools
import sys
from pathlib import Path

import flotilla as fl
import numpy as np
import pytest
from flotilla import layers
from views import command, python

NAMES = (f"custom_{number}" for number in itertools.count())

# It prints the slope of a line through points of which one is far off.
HUBER_SCRIPT = """
import flotilla as fl
import numpy as np
from flotilla import layers

def huber(op):
    slope = op.input("X").clip(-op.attr("delta"), op.attr("delta"))
    op.output("Out")[...] = slope * (op.input("X") - slope / 2)

def huber_grad(op):
    slope = op.input("X").clip(-op.attr("delta"), op.attr("delta"))
    op.output("dX")[...] = slope * op.input("dOut")

def make_gradient(op):
    inputs = {"X": [op.input("X")], "dOut": [op.output_gradient("Out")]}
    return [fl.OpDesc("huber_grad", inputs, {"dX": [op.input_gradient("X")]}, op.op().attrs)]

like_x = lambda slot: lambda op: op.set_output_like(slot, "X")
fl.register_op("huber", shape_rule=like_x("Out"), kernel=huber, gradient_maker=make_gradient)
fl.register_op("huber_grad", shape_rule=like_x("dX"), kernel=huber_grad)

fleet = fl.Fleet()
fleet.init()
guess = layers.fc(layers.data("x", [None, 1]), 1, param_attr="slope")
(losses,) = layers.custom("huber", {"X": [guess - layers.data("y", [None, 1])]}, {"delta": 0.1})
fleet.distributed_optimizer(fl.Momentum(0.1)).minimize(layers.mean(losses))
if fleet.is_server():
    fleet.init_server()
    fleet.run_server()
else:
    fleet.init_worker()
    x = np.linspace(-1, 1, 40)[:, None]
    y = 3 * x + 100 * (x == 1)
    executor = fl.ParallelExecutor(fleet.main_program(), num_places=2)
    for _ in range(300):
        executor.run([], {"x": x, "y": y})
    fleet.stop_worker()
    print("slope", round(fl.global_scope().get("slope").item(), 1))
"""


@pytest.fixture(autouse=True)
def with_new_defaults():
    with fl.program_guard(fl.Program(), fl.Program()), fl.scope_guard(fl.Scope()):
        yield


def like_input(op):
    op.set_output_like("Out", "X")


def applied(x, kernel, shape_rule=like_input, **callbacks):
    name = next(NAMES)
    fl.register_op(name, shape_rule=shape_rule, kernel=kernel, **callbacks)
    return layers.custom(name, {"X": [x]})[0]


def run(output, x):
    return fl.Executor().run(feed={"x": x}, fetch_list=[output])[0]


def test_a_loss_of_ones_own_trains_alone_and_on_servers():
    assert python(HUBER_SCRIPT) == "slope 3.0\n"
    Path("huber.py").write_text(HUBER_SCRIPT)
    command(f"launch --server-num 1 --worker-num 2 -- {sys.executable} huber.py")
    assert "slope 3.0" in Path("log/workerlog.1").read_text()


def test_a_kernel_has_the_rules_shapes_and_offsets_and_cannot_change_its_input():
    def count_rows(op):
        op.output("Out")[...] = np.diff(op.input_tensor("X").offsets).max()

    def double(op):
        op.output("Out")[...] = op.input("X")
        op.output("Out")[...] *= 2
        op.input("X")[...] = 0

    x = layers.data("x", [None, 1], lod_level=1)
    lists = fl.Ragged.of_lists([[1, 2], [], [3]])
    pooled = layers.sequence_pool(applied(x, double) + x, "sum")
    assert run(pooled, lists).tolist() == [[9], [0], [9]]
    longest = applied(x, count_rows, lambda op: op.set_output("Out", np.int64, [op.shape("X")[0]]))
    assert (longest.shape, run(longest, lists).tolist()) == ((-1,), [2, 2, 2])


def test_a_callbacks_exception_reaches_the_caller_from_any_thread():
    def fail_on_negatives(op):
        if (op.input("X") < 0).any():
            raise KeyError("negative")
        op.output("Out")[...] = 1

    x = layers.data("x", [None, 1])
    with pytest.raises(ZeroDivisionError):
        applied(x, fail_on_negatives, lambda op: 1 / 0)
    assert fl.default_main_program().global_block().ops() == []
    output = applied(x, fail_on_negatives)
    executor = fl.ParallelExecutor(num_places=2)
    with pytest.raises(KeyError, match="negative"):
        executor.run_unmerged([output], [{"x": [[1]]}, {"x": [[-1]]}])
    assert executor.run_unmerged([output], [{"x": [[1]]}, {"x": [[2]]}]) == [[1, 1]]


def test_misuse_is_an_error_and_never_an_output_of_zeros():
    kept = []
    x = layers.data("x", [None, 1])
    run(applied(x, kept.append), [[1]])
    with pytest.raises(fl.Error, match="only during the call"):
        kept[0].input("X")
    weight = layers.create_parameter([1])
    with pytest.raises(fl.UsageError, match="list of OpDesc"):
        fl.backward(applied(weight, kept.append, gradient_maker=lambda op: None))
    fl.Executor().run(fl.default_startup_program())
    with pytest.raises(fl.UsageError, match="must fill its outputs"):
        run(applied(x, lambda op: op.input("X") * 2), [[1]])
