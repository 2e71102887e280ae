"""A two-tower model of one's own, alone or as a cluster:

flotilla launch --server-num 2 --worker-num 2 -- python two_towers.py

Kill any of its processes, or stop it and run it again. It saves the same model in the end.
"""

from typing import Any

import flotilla as fl
import numpy as np
from flotilla import layers

STEPS = 600
BATCH = 128
GENRES = 8


def batch_for(step: int, rank: int) -> dict[str, Any]:
    """Users like a film if they have watched its genre. A step always has the same rows."""
    random = np.random.default_rng([step, rank])
    genres = random.integers(GENRES, size=BATCH)
    watched = [random.integers(50, size=random.integers(1, 6)) * GENRES + one for one in genres]
    liked = random.random(BATCH) < 0.5
    other_genres = (genres + random.integers(1, GENRES, size=BATCH)) % GENRES
    films = random.integers(50, size=BATCH) * GENRES + np.where(liked, genres, other_genres)
    return {
        "watched": fl.Ragged.of_lists(watched),
        "film": films[:, None],
        "liked": liked[:, None],
    }


def tower(rows: fl.Variable) -> fl.Variable:
    return layers.fc(layers.fc(rows, 32, act="relu"), 16)


def main() -> None:
    watched = layers.data("watched", [None, 1], "int64", lod_level=1)
    film = layers.data("film", [None, 1], "int64")
    liked = layers.data("liked", [None, 1])
    # Both towers read one table, because they give it one name.
    history = layers.sparse_embedding(watched, 16, param_attr="films")
    user = tower(layers.sequence_pool(history, "average"))
    item = tower(layers.sparse_embedding(film, 16, param_attr="films"))
    logit = layers.reduce_sum(user * item, [1], keep_dim=True)
    loss = layers.mean(layers.sigmoid_cross_entropy_with_logits(logit, liked))
    test = fl.default_main_program().clone(for_test=True)

    fleet = fl.Fleet()
    fleet.init()
    fleet.distributed_optimizer(fl.Adam(0.01)).minimize(loss)
    fleet.keep_checkpoints("checkpoints", every_steps=100)
    if fleet.is_server():
        fleet.init_server()
        fleet.run_server()
        return

    fleet.init_worker()
    executor = fl.Executor()
    position = fleet.resume() or fl.Position()
    for step in range(position.rows // BATCH, STEPS):
        executor.run(fleet.main_program(), batch_for(step, fleet.worker_index()))
        fleet.set_position(fl.Position(rows=(step + 1) * BATCH))
    fleet.barrier_worker()
    if fleet.is_first_worker():
        feed = batch_for(STEPS, 0)
        (logits,) = executor.run(test, feed, [logit])
        print(f"right on {np.mean((logits > 0) == feed['liked']):.0%} of new rows")
        fleet.save_inference_model("model", [watched, film], [logit, user, item])
    fleet.stop_worker()


if __name__ == "__main__":
    main()
