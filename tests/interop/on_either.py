"""A script in Paddle's spelling, which the tests run on Paddle and on Flotilla.

Usage: on_either.py OWN_FOLDER [OTHERS_FOLDER]

It leaves its results in its own folder. Given the other system's, its models start from the values
that are saved there.
"""

import json
import sys
from pathlib import Path

import numpy as np
import op_cases
import paddle
import paddle.nn.functional as F
from paddle import nn, static

STEPS = 20
BATCH = 16


def new_programs():
    return static.program_guard(static.Program(), static.Program())


def run_op(expression):
    """Returns the result, and the gradient of each input for a weighted sum of it."""
    names = {"paddle": paddle, "F": F}
    feed, offsets = {}, []
    for name, (value, shape) in op_cases.INPUTS.items():
        if name not in compile(expression, "", "eval").co_names:
            continue
        feed[name] = value
        names[name] = static.data(name, shape, value.dtype)
        if value.dtype == "float32" and name != "bits":
            zeros = nn.initializer.Constant()
            offsets.append(
                paddle.create_parameter(
                    value.shape, "float32", f"{name}_offset", default_initializer=zeros
                )
            )
            # The sum keeps the input's unknown sizes.
            names[name] = paddle.reshape(names[name] + offsets[-1], [0] * len(shape))
    result = eval(expression, names)
    executor = static.Executor(paddle.CPUPlace())
    executor.run(static.default_startup_program())
    values = executor.run(feed=feed, fetch_list=[result])
    if values[0].dtype != "float32" or "accuracy" in expression:
        return values
    weights = np.random.default_rng(1).uniform(-1, 1, values[0].shape).astype("float32")
    loss = paddle.sum(result * static.data("weights", weights.shape))
    _, pairs = paddle.optimizer.SGD(0.0).minimize(loss)
    executor.run(static.default_startup_program())
    gradients = [gradient for _, gradient in sorted(pairs, key=lambda pair: pair[0].name)]
    return values + executor.run(feed=feed | {"weights": weights}, fetch_list=gradients)


def names_of_results():
    names = {"paddle": paddle, "F": F, "nn": nn, "static": static}
    for name, (value, shape) in op_cases.INPUTS.items():
        names[name] = static.data(name, shape, value.dtype)
    return {call: eval(call, names).name for call in op_cases.NAMED_CALLS}


def save_losses(prefix):
    """Saves a model that is fed a result and gives losses and metrics."""
    label = static.data("label", [None, 1], "int64")
    logits = static.data("unfed", [None, 2]) * 2
    p, y = F.softmax(logits), paddle.cast(label, "float32")
    targets = [
        static.auc(p, label)[0],
        F.cross_entropy(logits, label),
        F.log_loss(p[:, 1:], y),
        F.binary_cross_entropy(p[:, 1:], y),
        F.binary_cross_entropy_with_logits(logits[:, 1:], y),
        paddle.topk(logits, 1)[1],
    ]
    executor = static.Executor(paddle.CPUPlace())
    executor.run(static.default_startup_program())
    static.save_inference_model(str(prefix), [logits, label], targets, executor)


def losses_of(prefix):
    executor = static.Executor(paddle.CPUPlace())
    program, _, targets = static.load_inference_model(str(prefix), executor)
    feed = {"tmp_0": op_cases.INPUTS["a"][0][:, :2].copy(), "label": np.array([[0], [1], [1], [0]])}
    return np.concatenate([np.ravel(one) for one in executor.run(program, feed, targets)])


def click_loss(score, label):
    p = F.sigmoid(score)
    auc, batch_auc, _ = static.auc(paddle.concat([1 - p, p], 1), label, slide_steps=3)
    return paddle.mean(F.log_loss(p, paddle.cast(label, "float32"))), p, [auc, batch_auc]


def deepfm(ids, dense, label):
    vectors = nn.Embedding(50, 4, sparse=True)(ids)
    pairs = paddle.square(paddle.sum(vectors, 1)) - paddle.sum(paddle.square(vectors), 1)
    deep = nn.Sequential(nn.Linear(6 * 4 + 3, 8), nn.ReLU(), nn.Linear(8, 1))
    score = deep(paddle.concat([paddle.flatten(vectors, 1), dense], 1))
    optimizer = paddle.optimizer.Adam(0.01, lazy_mode=True)
    return optimizer, *click_loss(score + 0.5 * paddle.sum(pairs, 1, keepdim=True), label)


def attention(ids, dense, label):
    items = nn.LayerNorm(4)(nn.Embedding(50, 4, padding_idx=0)(ids))
    query = paddle.unsqueeze(nn.PReLU()(nn.Linear(3, 4)(dense)), 1)
    scores = paddle.matmul(query, items, transpose_y=True)
    is_item = paddle.unsqueeze(ids > 5, 1)
    weights = F.softmax(paddle.where(is_item, scores, paddle.full_like(scores, -1e9)))
    score = nn.Linear(4, 1)(paddle.squeeze(paddle.matmul(weights, items), 1))
    clip = nn.ClipGradByGlobalNorm(0.1)
    return paddle.optimizer.Adam(0.01, grad_clip=clip), *click_loss(score, label)


def convolution(ids, dense, label):
    decay = paddle.ParamAttr(regularizer=paddle.regularizer.L2Decay(0.01))
    words = paddle.transpose(nn.Embedding(50, 4, sparse=True, weight_attr=decay)(ids), [0, 2, 1])
    features = nn.BatchNorm1D(5)(nn.Conv1D(4, 5, 2, padding="same", bias_attr=False)(words))
    score = static.nn.fc([F.max_pool1d(F.tanh(features), 3), dense], 1)
    rate = paddle.optimizer.lr.PiecewiseDecay([1], [0.1, 0.02])
    return paddle.optimizer.Momentum(rate, 0.5), *click_loss(score, label)


def counters(ids, dense, label):
    rows = static.nn.embedding(ids, [50, 2], is_sparse=True)
    loss, p, _ = click_loss(static.nn.fc(static.nn.layer_norm(rows), 1), label)
    seen = static.create_global_var([1], 0.0, "float32", persistable=True, name="seen")
    paddle.assign(seen + paddle.sum(paddle.full([paddle.shape(label)[0], 1], 1.0)), seen)
    sums = static.ctr_metric_bundle(p, paddle.cast(label, "float32"))
    return paddle.optimizer.Adagrad(0.1), loss, p, [seen, *map(paddle.sum, sums)]


def tied(ids, dense, label):
    items = nn.Embedding(50, 3, sparse=True)
    logits = paddle.matmul(
        paddle.mean(items(ids[:, 1:]), 1) + dense, items.weight, transpose_y=True
    )
    loss = F.cross_entropy(logits, ids[:, :1]) + 0 * paddle.mean(paddle.cast(label, "float32"))
    return paddle.optimizer.Adam(0.01, lazy_mode=True), loss, F.softmax(logits), []


MODELS = [deepfm, attention, convolution, counters, tied]


def batches():
    random = np.random.default_rng(2)
    for _ in range(STEPS):
        ids = random.integers(0, 50, (BATCH, 6))
        dense = random.normal(size=(BATCH, 3)).astype("float32")
        yield {"ids": ids, "dense": dense, "label": (ids[:, :1] % 2).astype("int64")}


def train(model, own, others):
    """Returns each step's fetches, and the predictions of the model that it saves."""
    ids, dense = static.data("ids", [None, 6], "int64"), static.data("dense", [None, 3])
    optimizer, loss, p, metrics = model(ids, dense, static.data("label", [None, 1], "int64"))
    test_program = static.default_main_program().clone(for_test=True)
    optimizer.minimize(loss)
    program, executor = static.default_main_program(), static.Executor(paddle.CPUPlace())
    executor.run(static.default_startup_program())
    if others:
        static.set_program_state(program, parameters_in(others / "start", program))
    static.save(program, str(own / "start"))
    results = []
    for step, feed in enumerate(batches()):
        results += executor.run(feed=feed, fetch_list=[loss, *metrics])
        if step == 10 and model is convolution:
            optimizer._learning_rate.step()
    static.save(program, str(own / "end"))
    feeds = [ids] if model is counters else [ids, dense]
    static.save_inference_model(str(own / "model"), feeds, [p], executor)
    return results + executor.run(test_program, feed=feed, fetch_list=[p])


def parameters_in(prefix, program):
    state = static.load_program_state(str(prefix))
    return {weight.name: state[weight.name] for weight in program.all_parameters()}


def predictions_of(prefix):
    executor = static.Executor(paddle.CPUPlace())
    program, names, targets = static.load_inference_model(str(prefix), executor)
    feed = list(batches())[-1]
    return executor.run(program, {name: feed[name] for name in names}, targets)[0]


def main(own, others=None):
    paddle.enable_static()
    own.mkdir()
    for number, expression in enumerate(op_cases.CASES):
        with new_programs(), static.scope_guard(static.Scope()):
            np.savez(own / f"op{number}", *run_op(expression))
    with new_programs(), paddle.utils.unique_name.guard():
        (own / "names.json").write_text(json.dumps(names_of_results()))
    with new_programs(), static.scope_guard(static.Scope()), paddle.utils.unique_name.guard():
        save_losses(own / "losses")
    if others:
        np.save(own / "losses-read", [losses_of(one / "losses") for one in (own, others)])
    for model in MODELS:
        name = model.__name__
        with new_programs(), static.scope_guard(static.Scope()), paddle.utils.unique_name.guard():
            np.savez(own / name, *train(model, own / name, others and others / name))
        if others:
            np.save(own / f"{name}-others", predictions_of(others / name / "model"))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
