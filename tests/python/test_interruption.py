"""Ctrl-C stops a call, and other threads run meanwhile."""

import contextlib
import functools
import itertools
import os
import select
import signal
import subprocess
import sys
import threading
from pathlib import Path

import flotilla as fl
import psutil
import pyarrow as pa
import pytest
from views import model_bytes, views


@pytest.mark.parametrize("cluster", [{}, {"server_num": 1, "worker_num": 2}])
def test_interrupted_training_resumes_to_the_same_bits(cluster):
    views().to_parquet("views.parquet")
    job = {"label": "clicked", "model": "lr", "holdout": 0, "epochs": 10**6, **cluster}
    script = (
        "import flotilla, pandas\n"
        f"flotilla.train(pandas.read_parquet('views.parquet'), output='out', **{job})"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        assert any("epoch 2 of" in line for line in process.stderr)
        os.killpg(process.pid, signal.SIGINT)
        log = process.stderr.read()
    assert log.endswith("KeyboardInterrupt\n")
    assert not any(Path("temporary").iterdir())

    job["epochs"] = log.count("info: epoch") + 6
    resumed = fl.train(views(), output="out", **job)
    assert resumed.summary["restarts"] == 1
    assert model_bytes(resumed) == model_bytes(fl.train(views(), **job))


def test_a_cluster_ends_when_its_caller_is_killed():
    views().to_parquet("views.parquet")
    job = {"label": "clicked", "model": "lr", "holdout": 0, "epochs": 10**6, "server_num": 1}
    script = f"import flotilla; flotilla.train('views.parquet', **{job})"
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as process:
        assert any(b"epoch 2 of" in line for line in process.stderr)
        (launcher,) = psutil.Process(process.pid).children()
        ended = os.pidfd_open(launcher.pid)
        process.kill()
    try:
        assert select.select([ended], [], [], 60)[0]
    finally:
        os.close(ended)
        with contextlib.suppress(psutil.NoSuchProcess):
            launcher.kill()


@pytest.mark.parametrize("cluster", [{}, {"server_num": 1}])
def test_an_interruption_inside_a_tables_producer_stays_one(cluster):
    table = pa.table(views(10))

    def batches():
        yield from table.to_batches()
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        fl.train(pa.RecordBatchReader.from_batches(table.schema, batches()), model="lr", **cluster)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_reading_an_endless_table_can_be_interrupted():
    # No Python code runs while these batches are read. They are empty, to spare the disk.
    batch = pa.record_batch({"label": pa.array([], pa.int8())})
    endless = pa.RecordBatchReader.from_batches(batch.schema, itertools.repeat(batch))
    timer = threading.Timer(0.1, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        fl.train(endless, model="lr")


@pytest.mark.parametrize("call", ["predict", "evaluate"])
def test_another_thread_feeds_and_then_interrupts_scoring(call):
    frame = views()
    model = fl.train(frame, label="clicked", model="lr", epochs=1)
    os.mkfifo("rows.csv")

    def feed_for_ever():
        rows = frame.to_csv(index=False, header=False).encode()
        with open("rows.csv", "wb", buffering=0) as pipe, pytest.raises(BrokenPipeError):
            pipe.write(frame.to_csv(index=False).encode())
            for count in itertools.count():
                pipe.write(rows)
                if count == 100:
                    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    feeder = threading.Thread(target=feed_for_ever)
    feeder.start()
    with pytest.raises(KeyboardInterrupt):
        getattr(model, call)("rows.csv")
    feeder.join()


@pytest.mark.parametrize("call", ["predict", "run"])
def test_a_long_computation_stops_soon_after_ctrl_c(call):
    # If it went on, either call would outlast the tests' deadline.
    if call == "predict":
        wide = {"hidden": [3000, 3000], "epochs": 1, "holdout": 0, "learning_rate": 1e-4}
        predictor = fl.Predictor(fl.train(views(), label="clicked", model="dnn", **wide))
        row = views(1).to_csv(index=False, header=False).strip()
        work = functools.partial(predictor.predict, [row] * 2_000_000)
    else:
        program = fl.Program()
        with fl.program_guard(program):
            x = fl.layers.fill_constant([2500, 2500], "float64", 0)
            for _ in range(5000):
                x = x @ x
        work = functools.partial(fl.Executor().run, program, fetch_list=[x])

    def interrupt_once_the_call_has_begun():
        has_begun.wait()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    # With so long an interval, the other thread runs only when the call lets go of the GIL.
    has_begun, interval = threading.Event(), sys.getswitchinterval()
    threading.Thread(target=interrupt_once_the_call_has_begun).start()
    sys.setswitchinterval(100)
    try:
        with pytest.raises(KeyboardInterrupt):
            has_begun.set()
            work()
    finally:
        sys.setswitchinterval(interval)
