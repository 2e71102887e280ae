"""Times TensorFlow's ParameterServerStrategy, with many steps in a call and rows already parsed."""

import time
from pathlib import Path

import numpy as np
import setting
import tensorflow as tf
from numpy.typing import NDArray
from setting import Rows, Task

STEPS_IN_A_CALL = 25


class Model:
    def __init__(self, hidden: list[int]) -> None:
        sizes = [setting.SLOTS * setting.WIDTH + setting.DENSE_INPUTS, *hidden, 1]
        limit = setting.INITIAL_RANGE
        self.table = tf.Variable(
            tf.random.uniform([setting.TABLE_ROWS, setting.WIDTH], -limit, limit)
        )
        self.layers = [
            (tf.Variable(tf.initializers.GlorotUniform()(shape)), tf.Variable(tf.zeros(shape[1])))
            for shape in zip(sizes, sizes[1:], strict=False)
        ]
        self.dense = [variable for layer in self.layers for variable in layer]
        self.moments = [
            tf.Variable(tf.fill(variable.shape, setting.INITIAL_ACCUMULATOR))
            for variable in [self.table, *self.dense]
        ]

    def logits(self, rows: tf.Tensor, dense: tf.Tensor) -> tf.Tensor:
        x = tf.concat([tf.reshape(rows, [-1, setting.SLOTS * setting.WIDTH]), dense], 1)
        for weights, bias in self.layers[:-1]:
            x = tf.nn.relu(tf.nn.bias_add(tf.matmul(x, weights), bias))
        weights, bias = self.layers[-1]
        return tf.nn.bias_add(tf.matmul(x, weights), bias)

    def step(self, rate: tf.Tensor, ids: tf.Tensor, dense: tf.Tensor, labels: tf.Tensor) -> None:
        """Only distinct rows travel, and each update is one fused op on the server."""
        distinct, index = tf.unique(tf.reshape(ids, [-1]))
        rows = tf.nn.embedding_lookup(self.table, distinct)
        with tf.GradientTape() as tape:
            tape.watch(rows)
            logits = self.logits(tf.gather(rows, index), dense)
            loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels, logits))
        row_grads, *gradients = tape.gradient(loss, [rows, *self.dense])
        row_grads = tf.convert_to_tensor(row_grads)
        with tf.device(self.table.device):
            tf.raw_ops.ResourceSparseApplyAdagrad(
                var=self.table.handle,
                accum=self.moments[0].handle,
                lr=rate,
                grad=row_grads,
                indices=distinct,
            )
            for variable, moment, grad in zip(self.dense, self.moments[1:], gradients, strict=True):
                tf.raw_ops.ResourceApplyAdagrad(
                    var=variable.handle, accum=moment.handle, lr=rate, grad=grad
                )


def batches_of(column: NDArray[np.generic], path: Path) -> tf.data.Dataset:
    """Returns a column's batches, which it reads from a file in the page cache.

    Rows that were constants in the graph would take minutes to copy.
    """
    column.tofile(path)
    shape = (setting.BATCH_SIZE, column.shape[1])
    records = tf.data.FixedLengthRecordDataset(str(path), column[: setting.BATCH_SIZE].nbytes)
    return records.map(lambda record: tf.reshape(tf.io.decode_raw(record, column.dtype), shape))


def rate_at(step: tf.Tensor) -> tf.Tensor:
    warmup = tf.cast(step + 1, tf.float32) / (setting.WARMUP_STEPS + 1)
    return setting.LEARNING_RATE * tf.minimum(1.0, warmup)


def coordinate(task: Task, cluster: tf.train.ClusterSpec) -> None:
    tf.random.set_seed(task.seed)
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(cluster, rpc_layer="grpc")
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    with strategy.scope():
        model = Model(task.hidden)
    train, test = task.training_rows(), Rows.load(task.test)

    def own_batches() -> tf.data.Dataset:
        """Each worker starts at its own share. A record is one whole batch of a column."""
        count = len(train.labels) // setting.BATCH_SIZE
        rank = tf.distribute.coordinator.experimental_get_current_worker_index()
        columns = tuple(
            batches_of(column, task.folder / name) for name, column in vars(train).items()
        )
        first = tf.cast(rank, tf.int64) * (count // task.trainers)
        batches = tf.data.Dataset.zip(columns).repeat().skip(first).enumerate()
        return batches.map(lambda step, batch: (rate_at(step * task.trainers), *batch)).prefetch(2)

    def steps(batches: tf.data.Iterator) -> None:
        for _ in tf.range(STEPS_IN_A_CALL):
            strategy.run(model.step, args=next(batches))

    call = tf.function(steps)
    batches = iter(coordinator.create_per_worker_dataset(own_batches))
    calls = len(train.labels) // (setting.BATCH_SIZE * STEPS_IN_A_CALL)
    for _ in range(task.trainers):  # Tracing is not timed.
        coordinator.schedule(call, args=(batches,))
    calls -= task.trainers
    coordinator.join()
    start = time.monotonic()
    for _ in range(calls):
        coordinator.schedule(call, args=(batches,))
    coordinator.join()
    seconds = time.monotonic() - start
    scores = model.logits(tf.constant(np.asarray(model.table)[test.ids]), tf.constant(test.dense))
    task.report(calls * STEPS_IN_A_CALL * setting.BATCH_SIZE, seconds, scores.numpy())


def main(task: Task) -> None:
    cluster = tf.train.ClusterSpec({"ps": task.endpoints[:1], "worker": task.endpoints[1:]})
    if task.role == "coordinator":
        coordinate(task, cluster)
    else:
        job = "ps" if task.role == "server" else "worker"
        tf.distribute.Server(cluster, job_name=job, task_index=task.rank, protocol="grpc").join()


if __name__ == "__main__":
    main(Task.from_command_line())
