"""Loads `flotilla serve` on one core from the other, and runs its model in Paddle Inference."""

import gc
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import grpc
import numpy as np
from tritonclient.grpc import service_pb2
from tritonclient.utils import serialize_byte_tensor

from commands import CLICKS, seconds_of
from contestants import PADDLE
from figures import print_table, spread
from processes import DEADLINE_SECONDS, RunFailed, free_ports, started
from workloads import FLOTILLA

REQUEST_ROWS = 100
REQUESTS = 500  # They differ, so that the tables' rows are not all in the processor's cache.
SECONDS = 5
CONNECTIONS = 4
COLUMNS = [f"I{n}" for n in range(1, 14)] + [f"C{n}" for n in range(1, 27)]

# wrk sends the lines of a file in turn, and can pause for some milliseconds before each.
WRK_SCRIPT = """
local requests, at, pause = {}, 0, 0
function init(arguments)
  for line in io.lines("requests.jsonl") do
    table.insert(requests, wrk.format("POST", nil, nil, line))
  end
  pause = tonumber(arguments[1])
  if pause == 0 then delay = nil end
end
function request()
  at = at % #requests + 1
  return requests[at]
end
function delay() return math.random(0, 2 * pause) end
function done(summary, latency)
  local errors = summary.errors
  print("result", summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e3,
        errors.connect + errors.read + errors.write + errors.status + errors.timeout)
end
"""


class Load(NamedTuple):
    rows_per_second: float
    p99_ms: float


def request_columns() -> list[list[tuple[str, ...]]]:
    """Returns the text of each column, for each request."""
    rows = [line.split("\t")[1:] for line in CLICKS.test.read_text().splitlines()]
    starts = range(0, REQUESTS * REQUEST_ROWS, REQUEST_ROWS)
    return [list(zip(*rows[at : at + REQUEST_ROWS], strict=True)) for at in starts]


def json_request(columns: list[tuple[str, ...]]) -> str:
    inputs = [
        {"name": name, "datatype": "BYTES", "shape": [REQUEST_ROWS], "data": cells}
        for name, cells in zip(COLUMNS, columns, strict=True)
    ]
    return json.dumps({"inputs": inputs})


def grpc_request(columns: list[tuple[str, ...]]) -> bytes:
    message = service_pb2.ModelInferRequest(model_name="clicks")
    for name, cells in zip(COLUMNS, columns, strict=True):
        message.inputs.add(name=name, datatype="BYTES", shape=[REQUEST_ROWS])
        message.raw_input_contents.append(serialize_byte_tensor(np.array(cells, object)).item())
    return bytes(message.SerializeToString())


def load_http(port: int, folder: Path, rows_per_second: float | None) -> Load:
    """wrk cannot aim at a rate, so for one it gets pauses that give at least that rate."""
    pause = 0
    if rows_per_second:
        period_ms = 1000 * REQUEST_ROWS / rows_per_second
        pause = max(int((CONNECTIONS - 1) * period_ms), 1)
    url = f"http://127.0.0.1:{port}/v2/models/clicks/infer"
    command = f"wrk -t1 -c{CONNECTIONS} -d{SECONDS} -s load.lua {url} -- {pause}"
    printed = subprocess.run(command.split(), cwd=folder, capture_output=True, text=True).stdout
    found = re.search(r"result\s+(\S+)\s+(\S+)\s+0\n", printed)
    if not found:
        raise RunFailed(f"wrk failed, or got errors:\n{printed}")
    return Load(float(found[1]) * REQUEST_ROWS, float(found[2]))


def load_grpc(port: int, requests: list[bytes], rows_per_second: float | None) -> Load:
    """With a rate, calls leave at fixed times, and each one's latency counts from its time."""
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        infer(requests[0])
        calls: list[Any] = []
        latencies: list[float] = []

        def note_end(sent: float) -> Callable[[object], None]:
            return lambda _: latencies.append(time.perf_counter() - sent)

        start = time.perf_counter()
        while (due := time.perf_counter()) < start + SECONDS:
            if rows_per_second:
                due = start + len(calls) * REQUEST_ROWS / rows_per_second
                time.sleep(max(due - time.perf_counter(), 0))
            elif len(calls) >= CONNECTIONS:
                calls[-CONNECTIONS].result()
            calls.append(infer.future(requests[len(calls) % len(requests)]))
            calls[-1].add_done_callback(note_end(due))
        for call in calls:
            call.result()
        rate = len(calls) * REQUEST_ROWS / (time.perf_counter() - start)
    return Load(rate, 1000 * float(np.percentile(latencies, 99)))


def await_server(port: int) -> None:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(DEADLINE_SECONDS * 10):
        try:
            opener.open(f"http://127.0.0.1:{port}/v2/health/ready").close()
            return
        except OSError:
            time.sleep(0.1)
    raise RunFailed("flotilla serve did not become ready")


def measure_paddle(folder: Path, core: int) -> Load:
    script = Path(__file__).resolve().parent / "peers" / "paddle_inference.py"
    variables = [f"{name}={value}" for name, value in PADDLE.variables.items()]
    command = ["env", *variables, "taskset", "--cpu-list", core, PADDLE.python, script]
    seconds_of([*command, "export", CLICKS.test, REQUEST_ROWS, SECONDS], folder)
    return Load(*json.loads((folder / "paddle.json").read_text()))


def report(rounds: int, with_peers: bool) -> None:
    CLICKS.generate()
    cores = sorted(os.sched_getaffinity(0))
    http_port, grpc_port = free_ports(2)
    requests = request_columns()
    messages = [grpc_request(columns) for columns in requests]
    full: dict[str, list[Load]] = defaultdict(list)
    half: dict[str, list[Load]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as path:
        folder = Path(path)
        (folder / "load.lua").write_text(WRK_SCRIPT)
        (folder / "requests.jsonl").write_text("\n".join(map(json_request, requests)))
        options = "--format criteo --model deepfm --epochs 1 --no-checkpoints --output out"
        seconds_of([FLOTILLA, "train", "--data", CLICKS.train, *options.split()], folder)
        if with_peers:
            replace(PADDLE, packages=(*PADDLE.packages, "xxhash==3.6.0")).install()
            options = "--model-dir out --format paddle --output export"
            seconds_of([FLOTILLA, "export", *options.split()], folder)
        serve = ["taskset", "--cpu-list", cores[0], FLOTILLA, "serve", "--model-dir", "out"]
        serve += ["--name", "clicks", "--port", http_port, "--grpc-port", grpc_port]
        # If the machine stalls, that shows as latency, and not as refusals.
        serve += ["--max-waiting", 10_000]
        clients: dict[str, Callable[[float | None], Load]] = {
            "HTTP with JSON, under wrk": lambda rate: load_http(http_port, folder, rate),
            "gRPC": lambda rate: load_grpc(grpc_port, messages, rate),
        }
        os.sched_setaffinity(0, cores[-1:])
        # A collection of all these requests would stop the client for a tenth of a second.
        gc.disable()
        with started(serve, folder / "serve.log"):
            await_server(http_port)
            for turn in range(rounds):
                print(f"serving, round {turn + 1}", file=sys.stderr)
                for name, load in clients.items():
                    full[name].append(load(None))
                    half[name].append(load(full[name][-1].rows_per_second / 2))
                if with_peers:
                    full["Paddle Inference, no server"].append(measure_paddle(folder, cores[0]))
        os.sched_setaffinity(0, cores)
        gc.enable()

    def figures_of(name: str) -> list[str]:
        lighter = half.get(name)
        return [
            spread([load.rows_per_second for load in full[name]], ",.0f"),
            spread([load.rows_per_second for load in lighter], ",.0f") if lighter else "",
            spread([load.p99_ms for load in lighter or full[name]], ".2f"),
        ]

    header = ("", "Rows/s", "About half that load", "p99 at that load (ms)")
    title = f"Serving deepfm on one core, in requests of {REQUEST_ROWS} rows"
    print_table(title, header, [[name, *figures_of(name)] for name in full])
