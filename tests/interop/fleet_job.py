"""One process of a job on Paddle's own servers. The trainer saves the model and its scores."""

import sys

import numpy as np
import paddle
from exchange import as_feed
from paddle import static
from paddle.distributed import fleet

WIDTHS = {"deep": 4, "wide": 2}


def main(rule, shards):
    paddle.enable_static()
    fleet.init()
    ids = static.data("ids", [-1, 1], "int64", lod_level=1)
    label = static.data("label", [-1, 1])
    tables = [
        static.nn.sparse_embedding(ids, [1000, width], param_attr=paddle.ParamAttr(name=name))
        for name, width in WIDTHS.items()
    ]
    output = static.nn.fc(paddle.concat([static.nn.sequence_pool(t, "sum") for t in tables], 1), 1)
    strategy = fleet.DistributedStrategy()
    strategy.a_sync = True
    strategy.sparse_table_configs = {
        name: {
            f"table_parameters.{name}.accessor.{part}_sgd_param.name": rule
            for part in ("embed", "embedx")
        }
        | {f"table_parameters.{name}.shard_num": shards}
        for name in WIDTHS
    }
    loss = paddle.mean(paddle.square(output - label))
    fleet.distributed_optimizer(paddle.optimizer.Adam(0.01), strategy).minimize(loss)
    if fleet.is_server():
        fleet.init_server()
        fleet.run_server()
        return

    executor = static.Executor(paddle.CPUPlace())
    executor.run(static.default_startup_program())
    fleet.init_worker()
    rows = np.array([[1, 2], [-5, 1], [2**62, 77], [999_999, 2]])
    feed = {"ids": as_feed(rows.tolist())}
    labels = np.array([[1], [0], [2], [-1]], np.float32)
    for _ in range(40):
        executor.run(static.default_main_program(), {**feed, "label": labels})
    # A save first waits for the updates that are under way.
    fleet.save_persistables(executor, "persistables")
    fleet.save_inference_model(executor, "saved", ["ids"], [output])
    scores = executor.run(static.default_main_program()._prune([output]), feed, [output.name])[0]
    np.savez("expected.npz", rows=rows, scores=scores)
    fleet.stop_worker()


main(sys.argv[1], int(sys.argv[2]))
