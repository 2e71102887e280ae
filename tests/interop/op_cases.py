"""Calls in Paddle's spelling. Each is an expression over the inputs below."""

import re

import numpy as np

random = np.random.default_rng(0)


def floats(*shape, low=-1.0):
    return random.uniform(low, 1, shape).astype("float32")


# Each input has its value and its declared shape.
INPUTS = {
    "a": (floats(4, 6), [-1, 6]),
    "b": (floats(4, 6), [-1, 6]),
    "p": (floats(4, 6, low=0.05), [-1, 6]),
    "row": (floats(6), [6]),
    "column": (floats(4, 1), [-1, 1]),
    "cube": (floats(4, 3, 6), [-1, 3, 6]),
    "steps": (floats(4, 5, 6), [-1, -1, 6]),
    "w": (floats(6, 3), [6, 3]),
    "heads": (floats(4, 2, 6, 5), [-1, 2, 6, 5]),
    "kernel": (floats(3, 2, 2, 3), [3, 2, 2, 3]),
    "ids": (np.array([[0], [5], [2], [5]]), [-1, 1]),
    "hashes": (np.array([[2**60 + 1, 2**60 + 2, -(2**61) - 1]]), [-1, 3]),
    "bits": (random.integers(0, 2, (4, 6)).astype("float32"), [-1, 6]),
}

CASES = """
paddle.add(cube.unsqueeze(-1), row.reshape([1, 1, 1, 6]))
paddle.subtract(row, column)
paddle.multiply(a.unsqueeze(1), cube[:, :, 0:1])
paddle.divide(column, p)
paddle.maximum(a, row) + paddle.minimum(column, b)
2 / p - (1 - a) * 3 + -b / 4 + p**2.5
paddle.pow(p, a) + paddle.reciprocal(p) + paddle.rsqrt(p)
paddle.add_n([paddle.square(a), paddle.sqrt(p), paddle.log(p), paddle.tanh(b), paddle.exp(a)])
paddle.abs(a) + paddle.log1p(p) + paddle.floor(3 * b) * paddle.sign(a)
paddle.scale(a, 2.0, 1.0, bias_after_scale=False) + paddle.clip(b, min=-0.5)
paddle.cast(paddle.cast(bits * 2.5, "int64") + ids * 2, b.dtype) * b
paddle.cast(ids, "int32") / 2 * a
paddle.sum(cube, axis=[0, -1], keepdim=True)
paddle.sum(a)
paddle.mean(paddle.mean(a))
paddle.mean(steps, axis=1)
paddle.sum(ids)
paddle.sum(hashes, axis=1) + paddle.max(hashes, axis=1) - paddle.min(hashes, axis=1)
paddle.max(cube, axis=1) + paddle.min(a) + paddle.prod(cube, axis=1)
paddle.argmax(a, axis=1)
paddle.topk(cube, 2)[0]
paddle.topk(a, 2, axis=0, largest=False)[1]
paddle.linalg.norm(a, p=2, axis=1)
paddle.matmul(steps, w)
paddle.matmul(steps, steps, transpose_y=True)
paddle.matmul(a, b, transpose_y=True)
paddle.matmul(cube.unsqueeze(1), heads)
paddle.matmul(cube, row) + paddle.dot(a, b).unsqueeze(1)
paddle.bmm(cube, steps.transpose([0, 2, 1]))
paddle.einsum("bik,bjk->bji", cube, steps)
paddle.concat([steps, cube], axis=-2)
paddle.concat([ids, ids], axis=1)
paddle.split(a, [1, -1, 2], axis=1)[1] * paddle.split(b, 2, axis=-1)[0]
paddle.stack([a, b], axis=1) * paddle.unbind(cube, 1)[2].unsqueeze(1)
paddle.reshape(steps, [0, 0, 2, 3])
paddle.reshape(paddle.reshape(cube, [-1]), [paddle.shape(a)[0], 18])
paddle.flatten(heads, 1, 2)
paddle.squeeze(paddle.unsqueeze(steps, [0, 2]), [2])
paddle.slice(a, axes=[0, 1], starts=[1, -4], ends=[99, -1])
cube[0:, 1:2, 0:] * cube[:, 2, 3, None, None]
heads[..., ::2][:, -1]
paddle.full([paddle.shape(a)[0], 1], 2.0) * a + paddle.full_like(steps, 3)[:, 0] + paddle.ones([6])
paddle.shape(steps)
paddle.tile(a, [2, 1, 2]) + paddle.expand(column, [2, -1, 12])
paddle.gather(w, ids) + paddle.index_select(a, paddle.arange(0, 6, 2), axis=1)
paddle.where(a > b, a, 2 * b) * paddle.cast(paddle.logical_or(a <= 0, ids == 5), "float32")
paddle.logical_not(paddle.logical_and(paddle.not_equal(ids, ids * ids), column >= 0))
paddle.tril(a, 1) + paddle.triu(cube, 2)[:, 0]
F.relu(a) + F.sigmoid(b) + F.leaky_relu(a, 0.2) + F.gelu(b) + F.gelu(a, True) + F.elu(b)
F.softplus(a) + F.log_sigmoid(b) + F.silu(a) + F.prelu(b, row)
F.softmax(steps, axis=1) + F.log_softmax(steps)
F.linear(steps, w, row[:3])
F.embedding(ids, w, padding_idx=2)
F.layer_norm(steps, 6, row, row * row)
F.normalize(a) + F.cosine_similarity(a, b).unsqueeze(1)
F.one_hot(ids[:, 0], 6) * F.sequence_mask(ids[:, 0], 6, "float32") * a
F.conv2d(heads, kernel, row[:3], padding="same")
F.conv2d(heads, kernel, stride=[2, 1], padding=[1, 2], dilation=[1, 2])
F.conv2d(heads, kernel.reshape([6, 1, 2, 3]), groups=2)
F.conv1d(cube, kernel.reshape([3, 3, 4]), padding="SAME")
F.max_pool2d(heads, [2, 3], [2, 2], "VALID")
F.avg_pool2d(heads, 3, 2, 1)
F.max_pool1d(cube, 2)
F.log_loss(p[:, :1], bits[:, :1])
F.binary_cross_entropy(p, bits) + F.binary_cross_entropy_with_logits(a, bits, reduction="sum")
F.l1_loss(a, b) + F.mse_loss(a, b, "none") + F.square_error_cost(a, b)
F.cross_entropy(a, ids)
F.cross_entropy(a, ids[:, 0], reduction="none")
F.cross_entropy(a, ids, ignore_index=5) + F.cross_entropy(p, ids, use_softmax=False)
F.cross_entropy(a, F.softmax(bits), soft_label=True)
F.softmax_with_cross_entropy(a, ids)
paddle.static.accuracy(a, ids, k=3)
""".strip().splitlines()

# Scripts pick feeds and fetches by name, so these calls in turn must give Paddle's names.
NAMED_CALLS = re.split(
    r"; |\n",
    """
-a; a.astype("int32"); a+1; a*b; a>b; a[:, 0]; a[:, 1:3]; paddle.add(a, b); paddle.subtract(a, b)
paddle.multiply(a, b); paddle.divide(a, b); paddle.maximum(a, b); paddle.pow(a, 2.)
paddle.pow(a, b); paddle.neg(a); paddle.add_n([a, b]); paddle.sum(a); paddle.mean(a)
paddle.matmul(a, b, transpose_y=True); paddle.reshape(a, [-1, 2, 3]); paddle.transpose(a, [1, 0])
paddle.squeeze(ids, 1); paddle.unsqueeze(a, 1); paddle.slice(a, [1], [0], [2])
paddle.split(a, 2, 1)[1]; paddle.concat([a, b]); paddle.clip(a, 0., 1.); paddle.scale(a, 2.)
paddle.cast(a, "int32"); paddle.full([2], 1.); paddle.full_like(a, 1.); paddle.shape(a)
paddle.topk(a, 1)[1]; paddle.gather(a, ids); paddle.where(a>b, a, b); paddle.norm(a, 2, 1)
paddle.argmax(a, 1); F.cosine_similarity(a, b); F.normalize(a); F.mse_loss(a, b)
F.mse_loss(a, b, "sum"); F.mse_loss(a, b, "none"); F.l1_loss(a, b); F.l1_loss(a, b, "none")
F.cross_entropy(a, ids); F.cross_entropy(a, ids, reduction="none")
F.cross_entropy(a, b, soft_label=True); F.binary_cross_entropy(a, b)
F.binary_cross_entropy(a, b, reduction="none"); F.binary_cross_entropy_with_logits(a, b)
F.binary_cross_entropy_with_logits(a, b, reduction="none"); F.log_loss(a[:, :1], b[:, :1])
F.square_error_cost(a, b); F.softmax(a); F.dropout(a); nn.Linear(6, 2)(a)
nn.Linear(6, 2, bias_attr=False)(a); nn.Embedding(9, 2)(ids); nn.Conv2D(2, 2, 1)(heads)
nn.Conv2D(2, 2, 1, bias_attr=False)(heads); nn.Conv1D(3, 2, 1)(cube); F.max_pool2d(heads, 2)
nn.LayerNorm(6)(a); nn.BatchNorm1D(6)(a); nn.PReLU()(a); static.nn.fc(a, 2)
static.nn.fc(a, 2, activation="relu"); static.nn.fc([a, b], 2); static.nn.layer_norm(a)
static.nn.embedding(ids, [9, 2]); static.accuracy(a, ids)
static.create_global_var([1], 0., "float32")
static.ctr_metric_bundle(column, column)[0]; static.auc(p, ids)[2][3]; paddle.clip(paddle.sum(a), 0)
""".strip(),
)
