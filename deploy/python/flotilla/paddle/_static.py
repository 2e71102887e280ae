"""The inputs, metrics and layers of paddle.static."""

import math
from collections.abc import Sequence
from typing import Any

from .._errors import UsageError
from .._native import layers
from . import _functional as F
from . import _shapes
from ._layers import BatchNorm
from ._missing import expect_defaults
from ._parameters import Constant, make_parameter
from ._program import (
    Native,
    Program,
    Variable,
    building,
    default_main_program,
    default_startup_program,
    dtype_name,
    op,
    program_guard,
    unique_name,
)


def data(name: str, shape: Sequence[int | None], dtype: Any = None, lod_level: int = 0) -> Variable:
    sizes = tuple(-1 if size is None else int(size) for size in shape)
    known = default_main_program().vars.get(name)
    if known is None:
        with building():
            return Variable(layers.data(name, sizes, dtype_name(dtype), lod_level=lod_level))
    if (known.shape, known.dtype, known.lod_level) != (sizes, dtype_name(dtype), lod_level):
        raise UsageError(f"{name!r} is declared again, and not as before: {known!r}")
    return known


def create_global_var(
    shape: Sequence[int],
    value: float,
    dtype: Any,
    persistable: bool = False,
    force_cpu: bool = False,
    name: str | None = None,
) -> Variable:
    name = name or unique_name.generate("_generated_var")
    startup = default_startup_program()
    if startup.native.global_block().has_var(name):
        # The last declaration gives the value.
        with program_guard(startup, Program()), building():
            first = startup.native.global_block().var(name)
            layers.assign(layers.fill_constant(shape, dtype_name(dtype), value), first)
    with building():
        return Variable(layers.create_global_var(shape, value, dtype_name(dtype), name))


def auc_with_shape(shape: Sequence[int]) -> Any:
    def auc(
        input: Variable,
        label: Variable,
        curve: str = "ROC",
        num_thresholds: int = 4095,
        topk: int = 1,
        slide_steps: int = 1,
    ) -> tuple[Variable, Variable, list[Variable]]:
        expect_defaults("auc", curve=(curve, "ROC"))
        layer = unique_name.generate("auc")
        values: list[Variable] = []
        counts: list[Variable] = []
        with building():
            for result, steps in (("tmp_1", slide_steps), ("tmp_0", 0)):
                value, *stored = layers.auc(
                    input.native,
                    label.native,
                    num_thresholds=num_thresholds,
                    slide_steps=steps,
                    positives_name=unique_name.generate("_generated_var"),
                    negatives_name=unique_name.generate("_generated_var"),
                )
                values.append(Variable(layers.reshape(value, shape), f"{layer}.{result}"))
                counts += map(Variable, stored)
        return values[1], values[0], counts

    return auc


auc = auc_with_shape([])


def ctr_metric_bundle(input: Variable, label: Variable) -> tuple[Variable, ...]:
    """Returns the sums of the squared error, the absolute error, the prediction, its sigmoid, the
    label, and the number of examples."""
    absolute, squared, *others = (create_global_var([1], 0, "float32") for _ in range(6))
    totals = squared, absolute, *others
    # Scripts reset variables by name, so Paddle's nine for a batch's own sums are counted too.
    for _ in range(9):
        unique_name.generate("_generated_var")
    with building():
        p, y = input.native, label.native
        terms = (
            layers.square(p - y),
            layers.abs(p - y),
            p,
            layers.sigmoid(p),
            y,
            layers.scale(y, 0, 1),
        )
        for total, term in zip(totals, terms, strict=True):
            layers.assign(total.native + layers.reduce_sum(term), total.native)
    return totals


@op("accuracy:2")
def accuracy(input: Native, label: Native, k: int = 1) -> Native:
    return layers.reshape(layers.accuracy(input, label, k), [])


@op("sequence_pool")
def sequence_pool(
    input: Native, pool_type: str, is_test: bool = False, pad_value: float = 0.0
) -> Native:
    return layers.sequence_pool(input, pool_type, pad_value)


@op(
    lambda inputs, bias, act, **_: f"fc:{len(inputs) - (len(inputs) == 1) + bool(bias) + bool(act)}"
)
def weighted_sum(
    inputs: list[Native], weights: list[Native], bias: Native | None, kept: int, act: str | None
) -> Any:
    products = [layers.mul(x, w, kept) for x, w in zip(inputs, weights, strict=True)]
    total = products[0] if len(products) == 1 else layers.sum(products)
    return F.activated(total if bias is None else total + bias, act)


def fc(
    x: Variable | Sequence[Variable],
    size: int,
    num_flatten_dims: int = 1,
    weight_attr: Any = None,
    bias_attr: Any = None,
    activation: str | None = None,
    name: str | None = None,
) -> Any:
    layer = name or unique_name.generate("fc")
    inputs = _shapes.listed(x)
    attrs = weight_attr if isinstance(weight_attr, list | tuple) else [weight_attr] * len(inputs)
    kept = num_flatten_dims % inputs[0].ndim
    weights = [
        make_parameter(layer, [math.prod(one.shape[kept:]), size], attr, dtype=one.dtype)
        for one, attr in zip(inputs, attrs, strict=True)
    ]
    bias = make_parameter(layer, [size], bias_attr, dtype=inputs[0].dtype, is_bias=True)
    return weighted_sum(inputs, weights, bias, kept, activation, name=layer)


def layer_norm(
    input: Variable,
    scale: bool = True,
    shift: bool = True,
    begin_norm_axis: int = 1,
    epsilon: float = 1e-5,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: str | None = None,
    name: str | None = None,
) -> Any:
    layer = name or unique_name.generate("layer_norm")
    sizes = input.shape[begin_norm_axis:]
    flat, dtype = [math.prod(sizes)], input.dtype
    weight = make_parameter(layer, flat, scale and param_attr, Constant(1), dtype)
    bias = make_parameter(layer, flat, shift and bias_attr, dtype=dtype, is_bias=True)
    return F.activated(F.layer_norm(input, sizes, weight, bias, epsilon, name=layer), act)


def batch_norm(
    input: Variable, act: str | None = None, *, data_layout: str = "NCHW", **options: Any
) -> Any:
    channels = input.shape[1 if data_layout[1] == "C" else -1]
    return BatchNorm(channels, act, data_layout=data_layout, **options)(input)


@op("cvm")
def continuous_value_model(input: Native, cvm: Native, use_cvm: bool = True) -> Any:
    """Without use_cvm, this drops the two columns that Paddle keeps for shows and clicks."""
    expect_defaults("continuous_value_model", use_cvm=(use_cvm, False))
    return layers.cvm(input, use_cvm)
