"""Times Paddle's Fleet in async mode, training from an InMemoryDataset that is already loaded."""

import os
import time
from pathlib import Path

import numpy as np
import paddle
import setting
from paddle.distributed import fleet
from setting import Rows, Task

# Paddle's servers have only SGD and Adam for dense parameters.
DENSE_LEARNING_RATE = 0.001
# Paddle's sparse Adagrad has another formula, and learns far less at the other systems' rate.
SPARSE_LEARNING_RATE = 0.5


def take_role(task: Task) -> int:
    """Initialises Fleet with this process's role, and returns each trainer's number of threads."""
    threads = setting.CORES // task.trainers
    os.environ.update(
        TRAINING_ROLE="PSERVER" if task.role == "server" else "TRAINER",
        PADDLE_PSERVERS_IP_PORT_LIST=task.endpoints[0],
        PADDLE_TRAINER_ENDPOINTS=",".join(task.endpoints[1:]),
        PADDLE_TRAINERS_NUM=str(task.trainers),
        PADDLE_TRAINER_ID=str(task.rank),
        PADDLE_PORT=str(task.ports[0]),
        POD_IP="127.0.0.1",
        CPU_NUM=str(threads),
    )
    fleet.init()
    return threads


def build_model(hidden: list[int]) -> tuple[list[paddle.static.Variable], paddle.static.Variable]:
    """Returns the inputs and the logits. All slots share one look-up, which is fastest."""
    ids = paddle.static.data("ids", [-1, 1], "int64", lod_level=1)
    dense = paddle.static.data("dense", [-1, setting.DENSE_INPUTS], "float32")
    label = paddle.static.data("label", [-1, 1], "float32")
    rows = paddle.static.nn.sparse_embedding(
        ids, [setting.TABLE_ROWS, setting.WIDTH], param_attr=paddle.ParamAttr(name="embedding")
    )
    x = paddle.concat([paddle.reshape(rows, [-1, setting.SLOTS * setting.WIDTH]), dense], 1)
    for size in hidden:
        x = paddle.static.nn.fc(x, size, activation="relu")
    logits = paddle.static.nn.fc(x, 1)
    loss = paddle.nn.functional.binary_cross_entropy_with_logits(logits, label)

    strategy = fleet.DistributedStrategy()
    strategy.a_sync = True
    rule = {
        "name": "SparseAdaGradSGDRule",
        "adagrad.learning_rate": SPARSE_LEARNING_RATE,
        "adagrad.initial_range": setting.INITIAL_RANGE,
    }
    table = {
        f"table_parameters.embedding.accessor.{part}_sgd_param.{key}": value
        for part in ("embed", "embedx")
        for key, value in rule.items()
    }
    strategy.sparse_table_configs = {"embedding": table}
    fleet.distributed_optimizer(paddle.optimizer.Adam(DENSE_LEARNING_RATE), strategy).minimize(loss)
    return [ids, dense, label], logits


def write_multislot(rows: Rows, path: Path) -> None:
    """Writes the rows as MultiSlot text. Each id is raised by 1, as Paddle takes 0 for padding."""
    line = f"{setting.SLOTS}{' %d' * setting.SLOTS} "
    line += f"{setting.DENSE_INPUTS}{' %.6g' * setting.DENSE_INPUTS} 1 %d"
    draft = path.with_suffix(".draft")
    np.savetxt(draft, np.hstack([rows.ids + 1, rows.dense, rows.labels]), fmt=line)
    draft.rename(path)


def load(task: Task, inputs: list[paddle.static.Variable], threads: int) -> object:
    path = task.train.with_suffix(f".{task.rank}-of-{task.trainers}.multislot")
    if not path.exists():
        write_multislot(Rows.load(task.train).share(task.rank, task.trainers), path)
    dataset = paddle.distributed.InMemoryDataset()
    dataset.init(
        batch_size=setting.BATCH_SIZE, thread_num=threads, use_var=inputs, pipe_command="cat"
    )
    dataset.set_filelist([str(path)])
    dataset.load_into_memory()
    return dataset


def score(executor: paddle.static.Executor, logits: paddle.static.Variable, rows: Rows) -> object:
    forward = paddle.static.default_main_program()._prune([logits])
    lengths = [[setting.SLOTS] * len(rows.ids)]
    ids = paddle.base.create_lod_tensor(rows.ids.reshape(-1, 1) + 1, lengths, paddle.CPUPlace())
    return executor.run(forward, {"ids": ids, "dense": rows.dense}, [logits.name])[0]


def main(task: Task) -> None:
    paddle.enable_static()
    threads = take_role(task)
    inputs, logits = build_model(task.hidden)
    if fleet.is_server():
        fleet.init_server()
        fleet.run_server()
        return
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    fleet.init_worker()
    dataset = load(task, inputs, threads)
    task.meet("loaded")
    start = time.monotonic()
    executor.train_from_dataset(paddle.static.default_main_program(), dataset)
    task.meet("trained")
    seconds = time.monotonic() - start
    if task.rank == 0:
        scores = np.asarray(score(executor, logits, Rows.load(task.test)))
        task.report(len(Rows.load(task.train).labels), seconds, scores)
    task.meet("scored")
    fleet.stop_worker()


if __name__ == "__main__":
    main(Task.from_command_line())
