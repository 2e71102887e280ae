"""Programs of one's own, in one process."""

import inspect
import json
import re
from pathlib import Path

import flotilla as fl
import numpy as np
import pytest
from flotilla import layers
from views import REPOSITORY, views

X = np.array([[1.0, 2.0, 4.0], [0.5, 3.0, 1.5]])
CLASSES = np.array([[2], [-100]])


@pytest.fixture(autouse=True)
def with_new_defaults():
    with fl.program_guard(fl.Program(), fl.Program()), fl.scope_guard(fl.Scope()):
        yield


def computed(output, **feed):
    executor = fl.Executor()
    executor.run(fl.default_startup_program())
    return executor.run(feed=feed, fetch_list=[output])[0]


def column(x):
    return layers.slice(x, [1], [0], [1])


def ones():
    return fl.ParamAttr(initializer=fl.initializer.constant(1))


def standardised(x, epsilon):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + epsilon)


CASES = [
    (lambda x: 1 + x * 2 - 0.5, 1 + X * 2 - 0.5),
    (lambda x: (3 - x) / 4, (3 - X) / 4),
    (lambda x: 3 / -x, 3 / -X),
    (lambda x: np.float32(2) * x, 2 * X),
    (lambda x: x / column(x), X / X[:, :1]),
    (lambda x: column(x) - x, X[:, :1] - X),
    (lambda x: column(x) * x + (column(x) + x), X[:, :1] * X + X[:, :1] + X),
    (lambda x: x @ layers.fill_constant([3, 1], "float64", 2), X @ np.full((3, 1), 2)),
    (lambda x: layers.exp(x) + layers.log(x) * layers.sqrt(x), np.exp(X) + np.log(X) * X**0.5),
    (lambda x: layers.tanh(x) - layers.sigmoid(x), np.tanh(X) - 1 / (1 + np.exp(-X))),
    (lambda x: layers.square(layers.relu(x - 2)), np.maximum(X - 2, 0) ** 2),
    (lambda x: layers.clip(x, min=1, max=2), X.clip(1, 2)),
    (lambda x: layers.reduce_mean(x, [1], keep_dim=True), X.mean(1, keepdims=True)),
    (lambda x: layers.reduce_sum(x), [X.sum()]),
    (lambda x: layers.concat(layers.split(x, [1, 2])[::-1], axis=1), X[:, [1, 2, 0]]),
    (lambda x: layers.cast(x, np.int64), X.astype(np.int64)),
    (lambda x: layers.fc(-x, 1, act="tanh", param_attr=ones()), np.tanh(-X.sum(1))[:, None]),
    (lambda x: layers.fc(x, 1, param_attr=ones(), bias_attr=ones()), X.sum(1)[:, None] + 1),
    (lambda x: layers.layer_norm(x, epsilon=0.5, bias_attr=ones()), standardised(X, 0.5) + 1),
    (lambda x: layers.custom("scale", {"X": [x]}, {"scale": 2.5, "bias": 1.0})[0], X * 2.5 + 1),
    (
        lambda x: layers.matmul(
            x, layers.fill_constant([1, 3], float, 1), transpose_y=True, alpha=2
        ),
        2 * X.sum(1, keepdims=True),
    ),
    (
        lambda x: layers.cross_entropy(x / 8, layers.data("classes", [None, 1], "int64")),
        [[np.log(2)], [0]],
    ),
]


@pytest.mark.parametrize(("build", "expected"), CASES)
def test_layers_and_operators_give_what_numpy_gives(build, expected):
    output = build(layers.data("x", [None, 3], "float64"))
    has_classes = fl.default_main_program().global_block().has_var("classes")
    feed = {"x": X} | ({"classes": CLASSES} if has_classes else {})
    np.testing.assert_allclose(computed(output, **feed), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("header", "module"),
    [
        ("ops/layers.h", layers),
        ("ops/initializer.h", fl.initializer),
        ("ops/learning_rate.h", fl),
        ("fleet/metrics.h", fl.metrics),
    ],
)
def test_every_function_of_the_cpp_header_is_there_with_a_docstring(header, module):
    names = re.findall(
        r"^[A-Za-z][\w:<>]* (\w+)\(", (REPOSITORY / header).read_text(), re.MULTILINE
    )
    assert len(names) >= 6
    for name in names:
        assert "\n\n" in inspect.getdoc(getattr(module, name)), name


# Python has attributes for these, and a kernel's `output` is all that it needs of `output_tensor`.
NAMED_OTHERWISE = {"desc", "set_stop_gradient", "set_random_seed", "set_epoch", "output_tensor"}


@pytest.mark.parametrize(
    ("header", "classes"),
    [
        ("runtime/program.h", "Program Block Variable"),
        ("runtime/scope.h", "Scope"),
        ("runtime/executor.h", "Executor"),
        ("runtime/parallel_executor.h", "ParallelExecutor"),
        ("runtime/profiler.h", "Profiler"),
        ("runtime/custom_op.h", "ShapeRuleContext GradientMakerContext CpuKernelContext"),
        ("ops/optimizer.h", "Optimizer"),
        ("trainer/predictor.h", "Predictor"),
        ("trainer/data/data_schema.h", "DataSchema"),
        ("trainer/data/dataset.h", "Dataset InMemoryDataset"),
        ("fleet/fleet.h", "Fleet DistributedOptimizer"),
        ("fleet/distribute_transpiler.h", "DistributeTranspiler"),
        ("fleet/table_client.h", "TableClient"),
    ],
)
def test_every_public_method_of_the_cpp_class_is_there(header, classes):
    text = (REPOSITORY / header).read_text()
    for name in classes.split():
        public = re.search(rf"^class {name}\b[^;]*?\n public:(.*?)\n( p|\}})", text, re.M | re.S)[1]
        methods = set(re.findall(r"^  [a-zA-Z][\w:<>&*, ]* ([a-z_]+)\(", public, re.M))
        assert methods, name
        assert methods - set(dir(getattr(fl, name))) - NAMED_OTHERWISE == set(), name


# One step from w = 1, where the gradient is 2.
@pytest.mark.parametrize(
    ("optimizer", "expected"),
    [
        (fl.SGD(), 0.98),
        (fl.SGD(0.1, regularization=fl.Regularizer(l1=1, l2=2)), 0.5),
        (fl.SGD(0.1, grad_clip=fl.GradientClip(max_value=0.5)), 0.95),
        (fl.SGD(fl.linear_lr_warmup(0.1, 10, 0.25, 0.1)), 0.5),
        (fl.Momentum(0.1, momentum=0.5, use_nesterov=True), 0.7),
        (fl.Adagrad(0.5, epsilon=1, initial_accumulator_value=5), 0.75),
        (fl.Adam(0.1, beta1=0.5, beta2=0.75, epsilon=1), 0.95),
        (fl.Ftrl(1, l1=0.25, l2=1, lr_power=-1), 1.75 / 6),
    ],
)
def test_an_optimizers_keywords_reach_its_rule(optimizer, expected):
    start = fl.initializer.values([1], "float64")
    weight = layers.create_parameter([1], "float64", fl.ParamAttr("w", start))
    ((parameter, gradient),) = optimizer.minimize(weight * 2)
    assert (parameter.name, computed(gradient)) == ("w", 2)
    assert fl.global_scope().get("w") == pytest.approx(expected)


def test_feeds_are_converted_and_fetches_are_the_callers_own():
    x = layers.data("x", [-1, 3]) * 1
    for given in (X, X.tolist(), np.asfortranarray(X, "float32"), X.astype(">f4")):
        fetched = computed(x.name, x=given)
        assert (fetched.dtype, fetched.tolist()) == (np.float32, X.tolist())
    weight = layers.create_parameter([2], attr=fl.ParamAttr("w", fl.initializer.constant(1)))
    computed(weight)[:] = 5
    fl.global_scope().get("w")[:] = 5
    assert fl.global_scope().get("w").tolist() == [1, 1]
    fl.global_scope().set("w", [2, 3])
    assert fl.global_scope().get("w").dtype == np.float32


def test_ragged_ids_of_all_64_bits_find_their_rows():
    ids = layers.data("ids", [None, 1], "int64", lod_level=1)
    rows = layers.sparse_embedding(ids, 2, param_attr="table")
    pooled = layers.sequence_pool(rows, "sum", pad_value=-1)
    executor = fl.Executor()
    executor.run(fl.default_startup_program())
    fl.global_scope().set_rows("table", np.array([2**63 + 1, 2**63], np.uint64), [[1, 2], [10, 20]])
    feed = {"ids": fl.Ragged.of_lists([[2**63 + 1, 2**63], [], [2**63]])}
    each, sums = executor.run(feed=feed, fetch_list=[rows, pooled])
    assert sums.tolist() == [[11, 22], [-1, -1], [10, 20]]
    assert (each.values.shape, each.offsets.tolist()) == ((3, 2), [0, 2, 2, 3])
    mixed = fl.Ragged.of_lists([[2**63 + 1, 3], [-4]])
    assert mixed.values.ravel().tolist() == [1 - 2**63, 3, -4]


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([[1.0]], "'ids' must hold whole numbers, but its type is float64"),
        ([["a"]], "'ids' must hold numbers"),
        (np.ma.masked_equal([[1]], 1), "masked"),
        ([1, 2], "'ids'"),
        (fl.Ragged(np.array([[1]]), np.array([0, 5])), "offsets"),
    ],
)
def test_a_wrong_feed_is_refused(ids, message):
    rows = layers.sparse_embedding(layers.data("ids", [None, 1], "int64"), 2)
    with pytest.raises(fl.UsageError, match=message):
        computed(rows, ids=ids)


def test_a_shape_that_does_not_fit_is_refused_at_once():
    x, y = layers.data("x", [None, 3]), layers.data("y", [None, 2])
    assert (x.shape, x.dtype) == ((-1, 3), "float32")
    with pytest.raises(fl.UsageError, match=r"\[-1, 2\]"):
        x + y
    with pytest.raises(TypeError, match="no value"):
        bool(x)
    assert fl.default_main_program().global_block().ops() == []


def test_threads_give_one_executors_step_and_saved_state_goes_on():
    x = layers.data("x", [None, 3])
    output = layers.fc(x, 1, param_attr="w")
    loss = layers.mean(layers.square(output))
    fl.Adagrad().minimize(loss)
    fl.Executor().run(fl.default_startup_program())
    fl.save_persistables("start")
    (alone,) = fl.Executor().run(feed={"x": X}, fetch_list=[loss])
    trained = fl.global_scope().get("w")
    fl.load_persistables(Path("start"))
    assert fl.ParallelExecutor(num_places=2).run([loss], {"x": X})[0] == pytest.approx(alone)
    np.testing.assert_allclose(fl.global_scope().get("w"), trained, rtol=1e-6)

    fl.save_inference_model("model", [x], [output], metadata={"day": "monday"})
    model = fl.load_inference_model("model")
    assert (model.feed_names, model.metadata) == (["x"], {"day": "monday"})
    (scores,) = fl.Executor().run(model.program, {"x": X}, model.targets, model.scope)
    np.testing.assert_allclose(scores, X @ trained + fl.global_scope().get("fc_0.b_0"), rtol=1e-5)


def test_each_place_takes_its_own_feed_and_a_next_feed_changes_no_result():
    x = layers.data("x", [None, 3])
    total = layers.reduce_sum(x)
    executor = fl.ParallelExecutor(num_places=2)
    feeds = [{"x": X[:1]}, {"x": X}]
    assert executor.run_unmerged([total], feeds) == [[7, 12]]
    assert executor.run([total], feeds) == [19]
    assert executor.run([total], {"x": X}, next_feed={"x": 2 * X}) == [12]
    assert executor.scope() == fl.Executor().scope() == fl.global_scope() != fl.Scope()
    assert fl.Executor().place() == fl.CPUPlace()


def test_a_block_takes_variables_and_ops_and_keeps_none_that_it_refuses():
    block = fl.default_main_program().global_block()
    block.create_var("x", [None, 3], "float64")
    with pytest.raises(fl.UsageError, match="absent"):
        block.append_op(fl.OpDesc("relu", {"X": ["absent"]}, {"Out": ["y"]}))
    block.append_op(fl.OpDesc("scale", {"X": ["x"]}, {"Out": ["y"]}, {"scale": 2.0, "bias": 0.0}))
    assert [(op.type, op.role) for op in block.ops()] == [("scale", "forward")]
    assert computed("y", x=X).tolist() == (2 * X).tolist()


def test_a_profiler_records_only_its_block():
    output = layers.tanh(layers.data("x", [None, 3]))
    with pytest.raises(fl.UsageError, match="with"):
        fl.Profiler().summary()
    with fl.Profiler() as profiler:
        for _ in range(3):
            computed(output, x=X)
    computed(output, x=X)
    assert profiler.summary().startswith("3 steps")
    assert [span["name"] for span in json.loads(profiler.trace())["traceEvents"]].count("tanh") == 3
    with fl.Profiler() as second:
        assert second.summary().startswith("0 steps")


@pytest.mark.parametrize("kind", [fl.QueueDataset, fl.InMemoryDataset])
def test_a_dataset_of_a_frame_feeds_a_pass_and_passes_on_a_callbacks_error(kind):
    frame = views(100)
    schema = fl.DataSchema.infer(frame, label="clicked")
    inputs = schema.add_inputs()
    dataset = kind(schema, frame, batch_size=30)
    if kind is fl.InMemoryDataset:
        dataset.load_into_memory()
    feeds, fetched = [], []
    assert dataset.for_each_batch(feeds.append).rows == 100
    labels = np.concatenate([feed[inputs.label.name] for feed in feeds])
    assert labels.ravel().tolist() == frame.clicked.tolist()

    program, clicks = fl.default_main_program(), layers.reduce_sum(inputs.label)
    fl.infer_from_dataset(program, dataset, fetch_list=[clicks], fetch_handler=fetched.extend)
    assert (len(fetched), sum(fetched), dataset.epoch) == (4, frame.clicked.sum(), 2)
    with pytest.raises(ZeroDivisionError):
        fl.train_from_dataset(program, dataset, fetch_handler=lambda _: 1 / 0)
