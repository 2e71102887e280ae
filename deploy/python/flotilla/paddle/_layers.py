"""The classes of paddle.nn. Each makes its parameters at once, and its ops when called."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .._native import layers
from . import _functional as F
from ._embeddings import make_weight
from ._missing import expect_defaults
from ._parameters import Constant, Initializer, Normal, ParamAttr, make_parameter
from ._program import Native, Variable, building, op, unique_name
from ._shapes import flatten, listed

__all__ = """
    AvgPool1D AvgPool2D BCELoss BCEWithLogitsLoss BatchNorm BatchNorm1D BatchNorm2D Conv1D Conv2D
    CosineSimilarity CrossEntropyLoss Dropout ELU Embedding Flatten GELU Identity L1Loss Layer
    LayerList LayerNorm LeakyReLU Linear LogSigmoid LogSoftmax MSELoss MaxPool1D MaxPool2D PReLU
    ParameterList ReLU Sequential Sigmoid Silu Softmax Softplus Swish Tanh
""".split()


def snake_case(name: str) -> str:
    words = re.sub(r"(.)([A-Z][a-z]+)", r"\1_\2", name)
    return re.sub(r"([a-z])([A-Z])", r"\1_\2", words).lower()


class Layer:
    def __init__(self, name_scope: str | None = None, dtype: Any = "float32") -> None:
        self.training = True
        self._dtype = dtype
        self._full_name = unique_name.generate(name_scope or snake_case(type(self).__name__))
        self._added: dict[str, Any] = {}

    def forward(self, *inputs: Any, **options: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no forward")

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        return self.forward(*inputs, **options)

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_added", {}):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return self._added[name]

    def full_name(self) -> str:
        return self._full_name

    def add_sublayer(self, name: str, sublayer: Any) -> Any:
        self._added[name] = sublayer
        return sublayer

    def add_parameter(self, name: str, parameter: Any) -> Any:
        return self.add_sublayer(name, parameter)

    def register_buffer(self, name: str, tensor: Any, persistable: bool = True) -> None:
        self._added[name] = tensor

    def create_parameter(
        self,
        shape: Iterable[int],
        attr: Any = None,
        dtype: Any = None,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
    ) -> Any:
        dtype = dtype or self._dtype
        return make_parameter(
            self._full_name, list(shape), attr, default_initializer, dtype, is_bias
        )

    def _members(self) -> list[Any]:
        return [*vars(self).values(), *self._added.values()]

    def children(self) -> list["Layer"]:
        return list({id(one): one for one in self._members() if isinstance(one, Layer)}.values())

    def sublayers(self, include_self: bool = False) -> list["Layer"]:
        below = [one for child in self.children() for one in child.sublayers(include_self=True)]
        return list({id(one): one for one in ([self] if include_self else []) + below}.values())

    def parameters(self, include_sublayers: bool = True) -> list[Variable]:
        owners = self.sublayers(include_self=True) if include_sublayers else [self]
        members = [one for owner in owners for one in owner._members()]
        found = {one.name: one for one in members if isinstance(one, Variable) and one.declare}
        return list(found.values())

    def apply(self, fn: Callable[["Layer"], object]) -> "Layer":
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self) -> None:
        self.apply(lambda layer: setattr(layer, "training", True))

    def eval(self) -> None:
        self.apply(lambda layer: setattr(layer, "training", False))


class LayerList(Layer):
    def __init__(self, sublayers: Iterable[Any] | None = None) -> None:
        super().__init__()
        self.extend(sublayers or [])

    def append(self, sublayer: Any) -> "LayerList":
        self.add_sublayer(str(len(self)), sublayer)
        return self

    def extend(self, sublayers: Iterable[Any]) -> "LayerList":
        for sublayer in sublayers:
            self.append(sublayer)
        return self

    def __getitem__(self, index: int | slice | str) -> Any:
        return self._added[index] if isinstance(index, str) else list(self)[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._added.values())

    def __len__(self) -> int:
        return len(self._added)


class ParameterList(LayerList):
    pass


class Sequential(LayerList):
    def __init__(self, *layers: Any) -> None:
        super().__init__()
        for layer in layers:
            if isinstance(layer, list | tuple):
                self.add_sublayer(*layer)
            else:
                self.append(layer)

    def forward(self, input: Any) -> Any:
        for layer in self:
            input = layer(input)
        return input


def layer_of(class_name: str, function: Callable[..., Any], **defaults: Any) -> type[Layer]:
    """Makes a class whose arguments are passed to a function, after the inputs of each call."""

    def remember(self: Any, *args: Any, name: str | None = None, **options: Any) -> None:
        Layer.__init__(self)
        self._args, self._options = args, defaults | options | {"name": name}

    def forward(self: Any, *inputs: Any, **named_inputs: Any) -> Any:
        keywords = dict(zip(defaults, self._args, strict=False))
        rest = self._args[len(defaults) :]
        return function(*inputs, *rest, **named_inputs, **(self._options | keywords))

    return type(class_name, (Layer,), {"__init__": remember, "forward": forward})


AvgPool1D = layer_of("AvgPool1D", F.avg_pool1d)
AvgPool2D = layer_of("AvgPool2D", F.avg_pool2d)
BCELoss = layer_of("BCELoss", F.binary_cross_entropy)
BCEWithLogitsLoss = layer_of("BCEWithLogitsLoss", F.binary_cross_entropy_with_logits)
CosineSimilarity = layer_of("CosineSimilarity", F.cosine_similarity)
CrossEntropyLoss = layer_of("CrossEntropyLoss", F.cross_entropy)
ELU = layer_of("ELU", F.elu)
Flatten = layer_of("Flatten", flatten, start_axis=1, stop_axis=-1)
GELU = layer_of("GELU", F.gelu)
Identity = layer_of("Identity", lambda x, *args, **options: x)
L1Loss = layer_of("L1Loss", F.l1_loss)
LeakyReLU = layer_of("LeakyReLU", F.leaky_relu)
LogSigmoid = layer_of("LogSigmoid", F.log_sigmoid)
LogSoftmax = layer_of("LogSoftmax", F.log_softmax)
MSELoss = layer_of("MSELoss", F.mse_loss)
MaxPool1D = layer_of("MaxPool1D", F.max_pool1d)
MaxPool2D = layer_of("MaxPool2D", F.max_pool2d)
ReLU = layer_of("ReLU", F.relu)
Sigmoid = layer_of("Sigmoid", F.sigmoid)
Silu = layer_of("Silu", F.silu)
Softmax = layer_of("Softmax", F.softmax)
Softplus = layer_of("Softplus", F.softplus)
Swish = layer_of("Swish", F.swish)
Tanh = layer_of("Tanh", F.tanh)


class Dropout(Layer):
    def __init__(
        self,
        p: float = 0.5,
        axis: None = None,
        mode: str = "upscale_in_train",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.p, self.axis, self.mode, self.name = p, axis, mode, name

    def forward(self, input: Variable) -> Any:
        return F.dropout(input, self.p, self.axis, self.training, self.mode, name=self.name)


class Linear(Layer):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)
        self.name = name

    def forward(self, input: Variable) -> Any:
        return F.linear(input, self.weight, self.bias, name=self.name)


class Embedding(Layer):
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        sparse: bool = False,
        weight_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.weight = make_weight(
            self._full_name, [num_embeddings, embedding_dim], weight_attr, sparse
        )
        self._num_embeddings, self._embedding_dim = num_embeddings, embedding_dim
        self._padding_idx, self._name = padding_idx, name

    def forward(self, x: Variable) -> Any:
        return F.embedding(x, self.weight, self._padding_idx, name=self._name)


class Conv2D(Layer):
    rank = 2

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: F.Pair,
        stride: F.Pair = 1,
        padding: F.Pair | str = 0,
        dilation: F.Pair = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str | None = None,
    ) -> None:
        super().__init__()
        expect_defaults("a convolution", padding_mode=(padding_mode, "zeros"))
        taps = F.pair(kernel_size)[: self.rank]
        start = Normal(0, math.sqrt(2 / (in_channels * math.prod(taps))))
        shape = [out_channels, in_channels // groups, *taps]
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=start)
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)
        self._options = stride, padding, dilation, groups, data_format

    def forward(self, x: Variable) -> Any:
        return (F.conv2d if self.rank == 2 else F.conv1d)(x, self.weight, self.bias, *self._options)


class Conv1D(Conv2D):
    rank = 1


class PReLU(Layer):
    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        weight_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._weight = self.create_parameter(
            [num_parameters], weight_attr, default_initializer=Constant(init)
        )
        self._data_format = data_format

    def forward(self, x: Variable) -> Any:
        return F.prelu(x, self._weight, self._data_format)


class LayerNorm(Layer):
    def __init__(
        self,
        normalized_shape: F.Pair,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        size = [math.prod(listed(normalized_shape))]
        self.weight = self.create_parameter(size, weight_attr, default_initializer=Constant(1))
        self.bias = self.create_parameter(size, bias_attr, is_bias=True)
        self._shape, self._epsilon = normalized_shape, epsilon

    def forward(self, input: Variable) -> Any:
        return F.layer_norm(input, self._shape, self.weight, self.bias, self._epsilon)


@op("batch_norm:2")
def normalize_batch(x: Native, weight: Native, bias: Native, **options: Any) -> Native:
    options["name"] = options.pop("layer")
    return layers.batch_norm(x, param_attr=weight.name, bias_attr=bias.name, **options)


class BatchNorm1D(Layer):
    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        size, fixed = [num_features], ParamAttr(trainable=False)
        self.weight = self.create_parameter(
            size, fixed if weight_attr is False else weight_attr, default_initializer=Constant(1)
        )
        self.bias = self.create_parameter(
            size, fixed if bias_attr is False else bias_attr, is_bias=True
        )
        with building():
            for suffix, value in (("w_1", 0), ("w_2", 1)):
                Variable(layers.create_global_var(size, value, name=f"{self._full_name}.{suffix}"))
        self._use_global_stats = use_global_stats
        self._options = {
            "momentum": momentum,
            "epsilon": epsilon,
            "channels_last": data_format[1] != "C",
        }

    def forward(self, input: Variable) -> Any:
        uses_averages = (
            not self.training if self._use_global_stats is None else self._use_global_stats
        )
        return normalize_batch(
            input,
            self.weight,
            self.bias,
            layer=self._full_name,
            use_global_stats=uses_averages,
            **self._options,
        )


class BatchNorm2D(BatchNorm1D):
    pass


class BatchNorm(BatchNorm1D):
    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        param_attr: Any = None,
        bias_attr: Any = None,
        dtype: str = "float32",
        data_layout: str = "NCHW",
        *,
        use_global_stats: bool = False,
    ) -> None:
        expect_defaults("BatchNorm", dtype=(dtype, "float32"))
        uses_averages = is_test or use_global_stats or None
        super().__init__(
            num_channels, momentum, epsilon, param_attr, bias_attr, data_layout, uses_averages
        )
        self._act = act

    def forward(self, input: Variable) -> Any:
        return F.activated(super().forward(input), self._act)
