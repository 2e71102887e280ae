"""Commands that keep running, and a plain client of the Open Inference Protocol."""

import contextlib
import http.client
import itertools
import json
import os
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest
from sales import COMMAND, csv_text, write

DEADLINE_SECONDS = 120
LOG_NUMBERS = itertools.count()


@pytest.fixture
def running(tmp_path, monkeypatch):
    """Gives the test a folder, and a stack that ends the processes that it starts."""
    monkeypatch.chdir(tmp_path)
    with contextlib.ExitStack() as stack:
        yield stack


def wait_until(what, holds):
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (result := holds()):
        assert time.monotonic() < deadline, f"timed out while waiting for {what}"
        time.sleep(0.01)
    return result


class Command:
    def __init__(self, running, words, variables=None):
        self.log_path = Path(f"command-{next(LOG_NUMBERS)}.log")
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [COMMAND, *shlex.split(words)],
                stdout=log,
                stderr=log,
                env=os.environ | (variables or {}),
            )
        running.callback(self.stop, signal.SIGKILL)

    @property
    def log(self):
        return self.log_path.read_text()

    def wait_for(self, pattern):
        def found():
            has_ended = self.process.poll() is not None
            match = re.search(pattern, self.log)
            assert match or not has_ended, self.log
            return match

        return wait_until(pattern, found)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(DEADLINE_SECONDS)


def tensor(name, data, datatype="BYTES", shape=None):
    return {"name": name, "datatype": datatype, "shape": shape or [len(data)], "data": data}


def columns_of(rows):
    """Gives each cell as the text that a CSV file has."""
    return [tensor(name, [str(row[name]) for row in rows]) for name in rows[0]]


class Server(Command):
    def __init__(self, running, options="", model_dir="out", variables=None):
        words = f"serve --model-dir {model_dir} --name sales --port 0 {options}"
        super().__init__(running, words, variables)
        self.port = int(self.wait_for(r"the model is at https?://[^:]*:(\d+)/")[1])

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=DEADLINE_SECONDS)

    def call(self, path, body=None, headers=None, connection=None):
        used = connection or self.connect()
        try:
            used.request("GET" if body is None else "POST", path, body, headers or {})
            response = used.getresponse()
            return response.status, response.read().decode()
        finally:
            if not connection:
                used.close()

    def infer(self, inputs, **more):
        status, text = self.call("/v2/models/sales/infer", json.dumps({"inputs": inputs}), **more)
        return status, json.loads(text)

    def reply(self, inputs, **more):
        status, reply = self.infer(inputs, **more)
        assert status == 200, reply
        return reply

    def scores(self, inputs):
        return self.reply(inputs)["outputs"][-1]["data"]

    def version(self):
        status, text = self.call("/v2/models/sales")
        return json.loads(text)["versions"][0] if status == 200 else None


def drop(name, rows):
    """Puts a file among the logs as a careful writer does."""
    Path(write("logs/.draft", csv_text(rows))).rename(f"logs/{name}")


def files_done(output="out"):
    path = Path(output, "metrics.jsonl")
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]


def wait_for_files(count, output="out"):
    wait_until(f"{count} files in {output}", lambda: len(files_done(output)) >= count)
