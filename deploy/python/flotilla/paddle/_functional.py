"""paddle.nn.functional."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from .._errors import UsageError
from .._native import layers
from . import _embeddings, _math
from ._math import unary
from ._missing import expect_defaults, refuse
from ._program import Native, op
from ._shapes import cast, listed

__all__ = """
    avg_pool1d avg_pool2d binary_cross_entropy binary_cross_entropy_with_logits conv1d conv2d
    cosine_similarity cross_entropy dropout elu embedding gelu l1_loss layer_norm leaky_relu linear
    log_loss log_sigmoid log_softmax max_pool1d max_pool2d mse_loss normalize one_hot prelu relu
    sequence_mask sigmoid silu softmax softmax_with_cross_entropy softplus square_error_cost swish
    tanh
""".split()

Pair = int | Sequence[int]

embedding = _embeddings.embedding
tanh = _math.tanh
relu = unary("relu", layers.relu)
sigmoid = unary("sigmoid", layers.sigmoid)
log_sigmoid = unary("log_sigmoid", lambda x: -layers.softplus(-x))
silu = swish = unary("silu", lambda x: x * layers.sigmoid(x))


@op("leaky_relu")
def leaky_relu(x: Native, negative_slope: float = 0.01) -> Native:
    return layers.leaky_relu(x, negative_slope)


@op("elu")
def elu(x: Native, alpha: float = 1.0) -> Native:
    return layers.relu(x) + alpha * (layers.exp(_math.minimum(x, 0)) - 1)


@op("gelu")
def gelu(x: Native, approximate: bool = False) -> Native:
    if not approximate:
        return layers.gelu(x)
    return 0.5 * x * (1 + layers.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


@op("softplus")
def softplus(x: Native, beta: float = 1, threshold: float = 20) -> Native:
    expect_defaults("softplus", threshold=(threshold, 20))
    return layers.softplus(x) if beta == 1 else layers.softplus(x * beta) / beta


@op("prelu")
def prelu(x: Native, weight: Native, data_format: str = "NCHW") -> Native:
    has_channels_last = data_format[1] != "C"
    return layers.prelu(x, layers.unsqueeze(weight, [0]) if has_channels_last else weight)


@op("softmax")
def softmax(x: Native, axis: int = -1, dtype: Any = None) -> Native:
    return layers.softmax(cast(x, dtype or x.dtype), axis)


@op("log_softmax")
def log_softmax(x: Native, axis: int = -1, dtype: Any = None) -> Any:
    x = cast(x, dtype or x.dtype)
    highest = _math.max(x, axis, keepdim=True)
    highest.stop_gradient = True
    shifted = x - highest
    return shifted - layers.log(layers.reduce_sum(layers.exp(shifted), [axis], True))


@op(lambda bias=None, **_: "linear" if bias is None else "linear:1")
def linear(x: Native, weight: Native, bias: Native | None = None) -> Any:
    is_batch = len(x.shape) > 1 and len(weight.shape) == 2
    product = layers.mul(x, weight, len(x.shape) - 1) if is_batch else _math.matmul(x, weight)
    return product if bias is None else product + bias


@op("dropout")
def dropout(
    x: Native,
    p: float = 0.5,
    axis: None = None,
    training: bool = True,
    mode: str = "upscale_in_train",
) -> Native:
    expect_defaults("dropout", axis=(axis, None))
    if mode not in ("upscale_in_train", "downscale_in_infer"):
        raise UsageError(f"dropout's mode {mode!r} is not upscale_in_train or downscale_in_infer")
    upscales = mode == "upscale_in_train"
    if training and p != 0:
        return layers.dropout(x, p, upscale_in_train=upscales)
    return x if upscales else x * (1 - p)


@op("layer_norm:2")
def layer_norm(
    x: Native,
    normalized_shape: Pair,
    weight: Native | None = None,
    bias: Native | None = None,
    epsilon: float = 1e-5,
) -> Native:
    sizes = listed(normalized_shape)
    first = len(x.shape) - len(sizes)
    x = layers.layer_norm(x, begin_norm_axis=first, epsilon=epsilon, scale=False, shift=False)
    x = x if weight is None else x * layers.reshape(weight, sizes)
    return x if bias is None else x + layers.reshape(bias, sizes)


@op("p_norm _generated_var fill_constant fill_constant elementwise_max elementwise_div")
def normalize(x: Native, p: float = 2, axis: int = 1, epsilon: float = 1e-12) -> Any:
    return x / _math.maximum(_math.norm(x, p, axis, keepdim=True), epsilon)


@op("elementwise_mul sum " * 3 + "tmp clip sqrt tmp")
def cosine_similarity(x1: Native, x2: Native, axis: int = 1, eps: float = 1e-8) -> Any:
    squares = _math.sum(x1 * x1, axis) * _math.sum(x2 * x2, axis)
    return _math.sum(x1 * x2, axis) / layers.sqrt(_math.clip(squares, min=eps * eps))


@op("one_hot_v2")
def one_hot(x: Native, num_classes: int) -> Any:
    classes = layers.unsqueeze(cast(x, "int64"), [-1])
    return cast(layers.equal(classes, layers.range(num_classes)), "float32")


@op("sequence_mask")
def sequence_mask(x: Native, maxlen: int | Native | None = None, dtype: Any = "int64") -> Any:
    return cast(layers.sequence_mask(x, _math.max(x) if maxlen is None else maxlen), dtype)


def pair(value: Pair) -> list[int]:
    return listed(value) * 2 if len(listed(value)) == 1 else listed(value)


def window(stride: Pair, padding: Pair | str) -> dict[str, Any]:
    if not isinstance(padding, str):
        return {"stride": pair(stride), "padding": pair(padding)}
    if padding.upper() not in ("SAME", "VALID"):
        raise UsageError(f"the padding {padding!r} is not SAME or VALID")
    return {"stride": pair(stride), "same_padding": padding.upper() == "SAME"}


def as_one_row(padding: Pair | str) -> Pair | str:
    """Turns the padding of a sequence into that of an image of one row."""
    return padding if isinstance(padding, str) else [0, 0, *pair(padding)]


@op(lambda bias=None, **_: "conv2d" if bias is None else "reshape2 conv2d:1")
def conv2d(
    x: Native,
    weight: Native,
    bias: Native | None = None,
    stride: Pair = 1,
    padding: Pair | str = 0,
    dilation: Pair = 1,
    groups: int = 1,
    data_format: str = "NCHW",
) -> Native:
    options = window(stride, padding)
    # Paddle drops the dilation when it works the padding out.
    options["dilation"] = [1, 1] if options.get("same_padding") else pair(dilation)
    x = layers.transpose(x, [0, 3, 1, 2]) if data_format == "NHWC" else x
    if groups == 1:
        out = layers.conv2d(x, weight, **options)
    else:
        images = layers.split(x, [weight.shape[1]] * groups, 1)
        filters = layers.split(weight, [weight.shape[0] // groups] * groups, 0)
        out = layers.concat(
            [layers.conv2d(*two, **options) for two in zip(images, filters, strict=True)], 1
        )
    out = out if bias is None else layers.elementwise_add(out, bias, 1)
    return layers.transpose(out, [0, 2, 3, 1]) if data_format == "NHWC" else out


@op(
    lambda bias=None, **_: (
        "assign unsqueeze2 unsqueeze2 conv2d "
        + ("squeeze" if bias is None else "elementwise_add squeeze")
    )
)
def conv1d(
    x: Native,
    weight: Native,
    bias: Native | None = None,
    stride: Pair = 1,
    padding: Pair | str = 0,
    dilation: Pair = 1,
    groups: int = 1,
    data_format: str = "NCL",
) -> Native:
    rows, layout = (1, "NHWC") if data_format == "NLC" else (2, "NCHW")
    image, filters = layers.unsqueeze(x, [rows]), layers.unsqueeze(weight, [2])
    moves = [1, *listed(stride)], as_one_row(padding), [1, *listed(dilation)]
    return layers.squeeze(conv2d(image, filters, bias, *moves, groups, layout), [rows])


def pooling(pool_type: str, rank: int) -> Callable[..., Any]:
    def pool(
        x: Native,
        kernel_size: Pair,
        stride: Pair | None = None,
        padding: Pair | str = 0,
        *,
        return_mask: bool = False,
        ceil_mode: bool = False,
        exclusive: bool = True,
        data_format: str = "NCHW",
    ) -> Native:
        expect_defaults(
            "pooling",
            return_mask=(return_mask, False),
            ceil_mode=(ceil_mode, False),
            exclusive=(exclusive, True),
            data_format=(data_format, "NCHW"),
        )
        stride = stride or kernel_size
        if rank == 2:
            return layers.pool2d(x, pair(kernel_size), pool_type, **window(stride, padding))
        moves = window([1, *listed(stride)], as_one_row(padding))
        row = layers.pool2d(layers.unsqueeze(x, [2]), [1, *listed(kernel_size)], pool_type, **moves)
        return layers.squeeze(row, [2])

    return op("pool2d")(pool)


max_pool1d, max_pool2d = pooling("max", 1), pooling("max", 2)
avg_pool1d, avg_pool2d = pooling("avg", 1), pooling("avg", 2)


def reduced(losses: Native, reduction: str) -> Any:
    if reduction not in ("mean", "sum", "none"):
        raise UsageError(f"the reduction {reduction!r} is not mean, sum or none")
    return losses if reduction == "none" else getattr(_math, reduction)(losses)


def loss_op(kinds: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A loss that is reduced has the name of its reduction."""
    return op(
        lambda reduction="mean", **_: kinds if reduction == "none" else f"{kinds} {reduction}"
    )


def as_target(label: Native) -> Native:
    """Paddle's losses give their labels no gradient."""
    target = layers.identity(label)
    target.stop_gradient = True
    return target


@op("log_loss")
def log_loss(input: Native, label: Native, epsilon: float = 1e-4) -> Native:
    return layers.log_loss(input, as_target(label), epsilon)


@op("square_error_cost:1")
def square_error_cost(input: Native, label: Native) -> Native:
    return layers.square_error_cost(input, label)


@loss_op("square")
def mse_loss(input: Native, label: Native, reduction: str = "mean") -> Any:
    return reduced(layers.square(input - label), reduction)


@loss_op("abs")
def l1_loss(input: Native, label: Native, reduction: str = "mean") -> Any:
    return reduced(layers.abs(input - label), reduction)


@loss_op("binary_cross_entropy")
def binary_cross_entropy(
    input: Native, label: Native, weight: Native | None = None, reduction: str = "mean"
) -> Any:
    losses = layers.binary_cross_entropy(input, as_target(label))
    return reduced(losses if weight is None else losses * weight, reduction)


@loss_op("fill_constant fill_constant sigmoid_cross_entropy_with_logits")
def binary_cross_entropy_with_logits(
    logit: Native,
    label: Native,
    weight: Native | None = None,
    reduction: str = "mean",
    pos_weight: Native | None = None,
) -> Any:
    target = as_target(label)
    losses = layers.sigmoid_cross_entropy_with_logits(logit, target)
    if pos_weight is not None:
        losses = losses + (pos_weight - 1) * target * layers.softplus(-logit)
    return reduced(losses if weight is None else losses * weight, reduction)


def class_labels(scores: Native, label: Native, soft_label: bool, axis: int) -> Native:
    if axis not in (-1, len(scores.shape) - 1):
        refuse("cross-entropy along any axis but the last")
    if soft_label:
        return as_target(label)
    classes: Native = cast(label, "int64")
    return layers.unsqueeze(classes, [-1]) if len(label.shape) < len(scores.shape) else classes


@op("softmax_with_cross_entropy:1")
def softmax_with_cross_entropy(
    logits: Native,
    label: Native,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Any:
    targets = class_labels(logits, label, soft_label, axis)
    losses = layers.softmax_with_cross_entropy(
        logits, targets, soft_label=soft_label, ignore_index=ignore_index
    )
    return (losses, layers.softmax(logits)) if return_softmax else losses


@loss_op("softmax_with_cross_entropy:1")
def cross_entropy(
    input: Native,
    label: Native,
    weight: Native | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
) -> Any:
    expect_defaults("cross_entropy", label_smoothing=(label_smoothing, 0))
    targets = class_labels(input, label, soft_label, axis)
    layer = layers.softmax_with_cross_entropy if use_softmax else layers.cross_entropy
    losses = layer(input, targets, soft_label=soft_label, ignore_index=ignore_index)
    weights = None
    if soft_label and weight is not None:
        weights = layers.reduce_sum(targets * weight, [-1], True)
    elif not soft_label and (weight is not None or ignore_index >= 0):
        is_counted = _math.not_equal(targets, ignore_index)
        weights = cast(is_counted, input.dtype)
        if weight is not None:
            weights = weights * layers.gather(weight, _math.where(is_counted, targets, 0))
    if weights is not None:
        losses = losses * weights
        if reduction == "mean":
            total = _math.sum(weights)
            return _math.sum(losses) / _math.where(_math.equal(total, 0), 1, total)
    is_unsqueezed = len(label.shape) < len(input.shape)
    return reduced(layers.squeeze(losses, [-1]) if is_unsqueezed else losses, reduction)


def activated(x: Any, act: str | None) -> Any:
    if act is not None and act not in __all__:
        refuse(f"the activation {act!r}")
    return x if act is None else globals()[act](x)
