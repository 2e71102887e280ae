"""Times Paddle Inference on a model that Flotilla exported, and writes paddle.json.

python paddle_inference.py PREFIX CRITEO_FILE BATCH_ROWS SECONDS

The rows are hashed, scaled and numbered beforehand, and nothing crosses a socket. So this times
only the part of a request that runs the model.
"""

import itertools
import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[2] / "examples"))
from serve_with_paddle import Server  # noqa: E402

BATCHES = 100


class RecordingServer(Server):  # type: ignore[misc]
    """Keeps the tensors that each batch feeds."""

    feeds: list[Any]

    def feed(self, *arguments: Any) -> None:
        self.feeds.append(arguments)
        super().feed(*arguments)


def main(prefix: str, path: str, batch_rows: int, seconds: float) -> None:
    server = RecordingServer(prefix)
    names = [column["name"] for column in server.schema["columns"]]
    with open(path) as lines:
        rows = [
            dict(zip(names, line.rstrip("\n").split("\t"), strict=True))
            for line in itertools.islice(lines, BATCHES * batch_rows)
        ]
    predictor = server.predictor
    handles = {name: predictor.get_input_handle(name) for name in predictor.get_input_names()}
    output = predictor.get_output_handle(predictor.get_output_names()[0])
    batches = []
    for first in range(0, len(rows), batch_rows):
        server.feeds = []
        server.predict(rows[first : first + batch_rows])
        batches.append([(handles[name], *rest) for name, *rest in server.feeds if name in handles])

    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        for handle, values, *offsets in batches[len(times) % len(batches)]:
            handle.copy_from_cpu(values)
            if offsets:
                handle.set_lod(offsets)
        predictor.run()
        output.copy_to_cpu()
        times.append(time.perf_counter() - start)
    result = [len(times) * batch_rows / sum(times), 1000 * np.percentile(times, 99)]
    Path("paddle.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), float(sys.argv[4]))
