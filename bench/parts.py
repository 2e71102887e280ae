"""Runs the Google Benchmark program, and prints its figures beside their targets."""

import json
import os
import subprocess
from collections import defaultdict

from figures import print_table, ratios, spread
from processes import ONLY_STREAMS, RunFailed
from workloads import HAS_BFLOAT16, PROGRAMS


def measure(pattern: str) -> dict[str, float]:
    """Runs the benchmarks that match the pattern, and returns their figures.

    The key "name" gives a benchmark's rate, and "name.counter" gives one of its own counters.
    """
    options = [f"--benchmark_filter={pattern}", "--benchmark_format=json"]
    command = [str(PROGRAMS / "flotilla_bench"), *options]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | ONLY_STREAMS)
    if done.returncode != 0:
        raise RunFailed(f"flotilla_bench exited with {done.returncode}:\n{done.stderr}")
    figures = {}
    for result in json.loads(done.stdout)["benchmarks"]:
        parts = result["name"].split("/")
        name = "/".join(part for part in parts if ":" not in part and part != "real_time")
        figures[name] = result.get("items_per_second") or result["bytes_per_second"]
        for counter in result.keys() & {"spare_bytes", "peak_ratio", "tenfold_ratio"}:
            figures[f"{name}.{counter}"] = result[counter]
    return figures


def report(rounds: int) -> None:
    samples = defaultdict(list)
    for _ in range(rounds):
        for name, figure in measure(".").items():
            samples[name].append(figure)

    def rate(name: str, unit: float, style: str = ".0f") -> str:
        return spread([figure / unit for figure in samples[name]], style)

    def ratio(name: str, other: str) -> str:
        return spread(ratios(samples[name], samples[other]), ".2f")

    large, small = 32 << 20, 2 << 20
    rows = [
        ("Products, float32, both cores (GFLOP/s)", rate("multiply/f32", 1e9), ""),
        (
            "Products, bfloat16, both cores (GFLOP/s)",
            rate("multiply/bf16", 1e9) if HAS_BFLOAT16 else "Not on this processor",
            "",
        ),
        ("32 MiB each way, gRPC (MB/s)", rate(f"round_trip_grpc/{large}", 1e6), ""),
        (
            "The same, over plain TCP's",
            ratio(f"round_trip_grpc/{large}", f"round_trip_tcp/{large}"),
            "0.75",
        ),
        ("The same for 2 MiB", ratio(f"round_trip_grpc/{small}", f"round_trip_tcp/{small}"), ""),
        ("Table, read (million rows/s)", rate("read_table", 1e6, ".1f"), "10"),
        ("Table, updated (million rows/s)", rate("update_table", 1e6, ".1f"), "8"),
        ("Table, bytes beyond a row's own", rate("grow_table.spare_bytes", 1, ".1f"), "32 at most"),
        ("Table, peak memory over final", rate("grow_table.peak_ratio", 1, ".2f"), "No doubling"),
        ("Step time, ten times the rows", rate("step.tenfold_ratio", 1, ".2f"), "Under 1.20"),
        ("A server's steps, one thread (a second)", rate("serve_steps/1", 1), ""),
        ("The same on 2 threads, over one", ratio("serve_steps/2", "serve_steps/1"), "1.7"),
        ("Criteo text to rows (MB/s)", rate("parse_criteo", 1e6), "400"),
        ("Criteo text to shuffled batches (MB/s)", rate("read_criteo_batches", 1e6), ""),
    ]
    for name in ("SGD", "Momentum", "Adagrad", "Adam", "Ftrl"):
        text = rate(f"update_dense<{name}>", 1e9, ".1f")
        rows.append((f"Dense {name} (billion weights/s)", text, ""))
    print_table("Parts", ("Part", "Median (range)", "Target"), rows)
