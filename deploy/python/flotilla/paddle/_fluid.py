"""The spellings of 1.x's `fluid` that differ from those of 2.x."""

from collections.abc import Callable, Sequence
from typing import Any

from .. import _native
from .._native import layers
from . import _functional as F
from . import _math, _optimizers, _parameters, _shapes, _static
from ._missing import expect_defaults
from ._program import Native, Variable, op
from ._readers import PyReader

__all__ = """
    auc concat create_py_reader_by_data cross_entropy data dropout elementwise_add elementwise_div
    elementwise_max elementwise_min elementwise_mul elementwise_pow elementwise_sub fc fill_constant
    matmul mean read_file reduce_mean reduce_sum reshape sigmoid_cross_entropy_with_logits softmax
    split squeeze sums unsqueeze accuracy
""".split()

auc = _static.auc_with_shape([1])
mean = op("mean")(lambda x: layers.mean(x))
accuracy = op("accuracy")(lambda input, label, k=1: layers.accuracy(input, label, k))


def data(
    name: str,
    shape: Sequence[int | None],
    append_batch_size: bool = True,
    dtype: Any = "float32",
    lod_level: int = 0,
    stop_gradient: bool = True,
) -> Variable:
    has_batch = not append_batch_size or any(size is None or size < 0 for size in shape)
    variable = _static.data(name, shape if has_batch else [-1, *shape], dtype, lod_level)
    variable.stop_gradient = stop_gradient
    return variable


def fc(
    input: Any,
    size: int,
    num_flatten_dims: int = 1,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: str | None = None,
    name: str | None = None,
) -> Any:
    return _static.fc(input, size, num_flatten_dims, param_attr, bias_attr, act, name)


def elementwise(kind: str) -> Callable[..., Any]:
    def build(x: Native, y: Native, axis: int = -1, act: str | None = None) -> Any:
        return F.activated(getattr(layers, kind)(x, y, axis), act)

    return op(kind)(build)


elementwise_add = elementwise("elementwise_add")
elementwise_sub = elementwise("elementwise_sub")
elementwise_mul = elementwise("elementwise_mul")
elementwise_div = elementwise("elementwise_div")
elementwise_max = elementwise("elementwise_max")
elementwise_min = elementwise("elementwise_min")
elementwise_pow = elementwise("elementwise_pow")


@op("reduce_sum")
def reduce_sum(input: Native, dim: _math.Axes = None, keep_dim: bool = False) -> Native:
    return layers.reduce_sum(input, _shapes.listed(dim), keep_dim)


@op("reduce_mean")
def reduce_mean(input: Native, dim: _math.Axes = None, keep_dim: bool = False) -> Native:
    return layers.reduce_mean(input, _shapes.listed(dim), keep_dim)


@op("sum")
def sums(input: Sequence[Native]) -> Any:
    return _math.add_n(input)


@op("matmul")
def matmul(
    x: Native, y: Native, transpose_x: bool = False, transpose_y: bool = False, alpha: float = 1.0
) -> Any:
    product = _math.matmul(x, y, transpose_x, transpose_y)
    return product if alpha == 1 else product * alpha


@op("concat")
def concat(input: Sequence[Native], axis: int = 0) -> Any:
    return _shapes.concat(input, axis)


@op("split")
def split(input: Native, num_or_sections: Any, dim: int = -1) -> Any:
    return _shapes.split(input, num_or_sections, dim)


@op("reshape2")
def reshape(x: Native, shape: Any, *, act: str | None = None, inplace: bool = False) -> Any:
    return F.activated(_shapes.reshape(x, shape), act)


@op("squeeze")
def squeeze(input: Native, axes: Sequence[int]) -> Any:
    return _shapes.squeeze(input, axes)


@op("unsqueeze2")
def unsqueeze(input: Native, axes: Sequence[int]) -> Any:
    return _shapes.unsqueeze(input, axes)


@op("fill_constant")
def fill_constant(shape: Any, dtype: Any, value: float, force_cpu: bool = False) -> Any:
    return _shapes.full(shape, value, dtype)


@op("softmax")
def softmax(input: Native, use_cudnn: bool = False, *, axis: int = -1) -> Native:
    return layers.softmax(input, axis)


@op("dropout")
def dropout(
    x: Native,
    dropout_prob: float,
    is_test: bool = False,
    seed: int | None = None,
    *,
    dropout_implementation: str = "downgrade_in_infer",
) -> Any:
    expect_defaults("dropout", seed=(seed, None))
    mode = dropout_implementation.replace("downgrade", "downscale")
    return F.dropout(x, dropout_prob, None, not is_test, mode)


@op("cross_entropy2")
def cross_entropy(
    input: Native, label: Native, soft_label: bool = False, ignore_index: int = -100
) -> Native:
    targets = F.class_labels(input, label, soft_label, -1)
    return layers.cross_entropy(input, targets, soft_label=soft_label, ignore_index=ignore_index)


@op("sigmoid_cross_entropy_with_logits")
def sigmoid_cross_entropy_with_logits(
    x: Native, label: Native, ignore_index: int = -100, *, normalize: bool = False
) -> Native:
    return layers.sigmoid_cross_entropy_with_logits(
        x, F.as_target(label), ignore_index=ignore_index, normalize=normalize
    )


def create_py_reader_by_data(
    capacity: int,
    feed_list: Sequence[Variable],
    name: str | None = None,
    use_double_buffer: bool = True,
) -> PyReader:
    return PyReader(feed_list)


def read_file(reader: PyReader) -> Any:
    variables = reader.feeder.variables
    return variables[0] if len(variables) == 1 else list(variables)


def Normal(loc: float = 0.0, scale: float = 1.0) -> _parameters.Initializer:
    return _parameters.Normal(loc, scale)


def TruncatedNormal(loc: float = 0.0, scale: float = 1.0) -> _parameters.Initializer:
    return _parameters.TruncatedNormal(loc, scale)


def Xavier(
    uniform: bool = True, fan_in: float | None = None, fan_out: float | None = None
) -> _parameters.Initializer:
    return (_parameters.XavierUniform if uniform else _parameters.XavierNormal)(fan_in, fan_out)


class Adam(_optimizers.Adam):
    scales_epsilon = False


def optimizer_of(
    kind: Callable[..., _optimizers.Optimizer],
) -> Callable[..., _optimizers.Optimizer]:
    def make(
        *args: Any, regularization: Any = None, parameter_list: Any = None, **options: Any
    ) -> _optimizers.Optimizer:
        return kind(*args, weight_decay=regularization, parameters=parameter_list, **options)

    return make


def schedule_of(
    formula: Callable[..., _native.LearningRate],
) -> Callable[..., _native.LearningRate]:
    def make(
        learning_rate: float, decay_steps: int, decay_rate: float, staircase: bool = False
    ) -> _native.LearningRate:
        return formula(learning_rate, decay_steps, decay_rate, staircase)

    return make
