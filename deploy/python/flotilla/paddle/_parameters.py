"""Paddle's initializers, regularizers and ParamAttr, and the making of parameters."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _native
from .._errors import UsageError
from .._native import initializer, layers
from ._missing import expect_defaults
from ._program import Native, Variable, building, default_main_program, dtype_name, unique_name

Shape = Sequence[int]


class Initializer:
    def native(self, shape: Shape, dtype: str) -> _native.Initializer:
        raise NotImplementedError


@dataclass
class Constant(Initializer):
    value: float = 0.0

    def native(self, shape: Shape, dtype: str) -> _native.Initializer:
        return initializer.constant(self.value)


@dataclass
class Uniform(Initializer):
    low: float = -1.0
    high: float = 1.0
    name: str | None = None

    def native(self, shape: Shape, dtype: str) -> _native.Initializer:
        return initializer.uniform(self.low, self.high)


@dataclass
class Normal(Initializer):
    mean: float = 0.0
    std: float = 1.0
    name: str | None = None

    def native(self, shape: Shape, dtype: str) -> _native.Initializer:
        return initializer.normal(self.mean, self.std)


class TruncatedNormal(Normal):
    def native(self, shape: Shape, dtype: str) -> _native.Initializer:
        return initializer.truncated_normal(self.mean, self.std)


@dataclass
class Assign(Initializer):
    value: Any
    name: str | None = None

    def native(self, shape: Shape, dtype: str) -> _native.Initializer:
        return initializer.values(np.asarray(self.value, dtype).reshape(shape), dtype)


def fans_of(shape: Shape) -> tuple[int, int]:
    """A shape of over two dimensions is a filter's: outputs, inputs, and then the window."""
    if len(shape) <= 2:
        return shape[0], shape[-1]
    return math.prod(shape[1:]), shape[0] * math.prod(shape[2:])


def with_variance(variance: float, is_uniform: bool) -> _native.Initializer:
    if is_uniform:
        return initializer.uniform(-math.sqrt(3 * variance), math.sqrt(3 * variance))
    return initializer.normal(0, math.sqrt(variance))


@dataclass
class XavierUniform(Initializer):
    fan_in: float | None = None
    fan_out: float | None = None
    name: str | None = None
    is_uniform = True

    def native(self, shape: Shape, dtype: str) -> _native.Initializer:
        fan_in, fan_out = fans_of(shape)
        fans = (self.fan_in or fan_in) + (self.fan_out or fan_out)
        return with_variance(2 / fans, self.is_uniform)


class XavierNormal(XavierUniform):
    is_uniform = False


@dataclass
class KaimingUniform(Initializer):
    fan_in: float | None = None
    negative_slope: float = 0.0
    nonlinearity: str = "relu"
    is_uniform = True

    def native(self, shape: Shape, dtype: str) -> _native.Initializer:
        is_leaky = self.nonlinearity == "leaky_relu"
        expect_defaults("Kaiming", nonlinearity=("relu" if is_leaky else self.nonlinearity, "relu"))
        gain = 2 / (1 + self.negative_slope**2) if is_leaky else 2
        return with_variance(gain / (self.fan_in or fans_of(shape)[0]), self.is_uniform)


class KaimingNormal(KaimingUniform):
    is_uniform = False


def L1Decay(coeff: float = 0.0) -> _native.Regularizer:
    return _native.Regularizer(l1=coeff)


def L2Decay(coeff: float = 0.0) -> _native.Regularizer:
    return _native.Regularizer(l2=coeff)


@dataclass
class ParamAttr:
    name: str | None = None
    initializer: Initializer | None = None
    learning_rate: float = 1.0
    regularizer: _native.Regularizer | None = None
    trainable: bool = True
    do_model_average: bool = True
    need_clip: bool = True


def attr_of(given: Any) -> ParamAttr:
    """A name, an initializer or a regularizer stands for a ParamAttr that has only that."""
    if isinstance(given, ParamAttr):
        expect_defaults("ParamAttr", need_clip=(given.need_clip, True))
        return given
    if isinstance(given, str):
        return ParamAttr(name=given)
    if isinstance(given, Initializer):
        return ParamAttr(initializer=given)
    if isinstance(given, _native.Regularizer):
        return ParamAttr(regularizer=given)
    if given is None or given is True:
        return ParamAttr()
    raise TypeError(f"{given!r} is not a ParamAttr")


def native_attr(
    attr: ParamAttr, name: str, shape: Shape, dtype: str, default: Initializer
) -> _native.ParamAttr:
    start = (attr.initializer or default).native(shape, dtype)
    return _native.ParamAttr(name, start, attr.learning_rate, attr.regularizer, attr.trainable)


def parameter_name(attr: ParamAttr, layer: str, is_bias: bool = False) -> str:
    return attr.name or unique_name.generate(f"{layer}.{'b' if is_bias else 'w'}")


def make_parameter(
    layer: str,
    shape: Shape,
    attr: Any = None,
    default: Initializer | None = None,
    dtype: Any = None,
    is_bias: bool = False,
    create: Callable[..., Native] = layers.create_parameter,
) -> Any:
    """Returns None if `attr` is False. One name is one parameter, whose first options hold."""
    if attr is False:
        return None
    attr, dtype, shape = attr_of(attr), dtype_name(dtype), [int(size) for size in shape]
    name = parameter_name(attr, layer, is_bias)
    if (known := default_main_program().vars.get(name)) is not None:
        if list(known.shape) != shape:
            raise UsageError(f"the parameter {name!r} cannot be {shape}, as it is {known!r}")
        return known
    default = default or (Constant() if is_bias else XavierUniform())
    options = native_attr(attr, name, shape, dtype, default)
    with building():
        parameter = Variable(create(shape, dtype, options))
    parameter.declare = lambda: create(shape, dtype, options)
    return parameter


def create_parameter(
    shape: Shape,
    dtype: Any,
    name: str | None = None,
    attr: Any = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Any:
    layer = name or unique_name.generate("create_parameter")
    return make_parameter(layer, shape, attr or name, default_initializer, dtype, is_bias)
