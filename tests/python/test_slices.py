"""A program of one's own over a dataset, whose slices move between its trainers."""

import signal
import subprocess
import sys
from pathlib import Path

import flotilla as fl
import pytest
from views import LAUNCH, views

pytestmark = pytest.mark.usefixtures("importable_mishaps")

# It has dropout and clipping, whose state must move with a slice or be shared by all of them.
PROGRAM = """
import sys, time
from pathlib import Path
import flotilla as fl
from flotilla import layers
from mishaps import run_role, signal_once

event = sys.argv[1]
fleet = fl.Fleet()
fleet.init()
schema = fl.DataSchema.infer("../rows.csv", format="csv", ignore=["price"])
inputs = schema.add_inputs()
fields = [
    layers.sequence_pool(layers.sparse_embedding(slot.ids, 8, param_attr="embedding"), "sum")
    for slot in inputs.slots
]
logit = layers.fc(layers.dropout(layers.fc(layers.concat(fields, 1), 32, act="relu"), 0.2), 1)
loss = layers.mean(layers.sigmoid_cross_entropy_with_logits(logit, inputs.label))
optimizer = fl.Adagrad(0.05, grad_clip=fl.GradientClip(global_norm=0.1))
fleet.distributed_optimizer(optimizer, fl.DistributedStrategy(slices=4, replicas=2)).minimize(loss)
if event == "trainer:15":
    fleet.keep_checkpoints("checkpoints")

def note_step(slice, dataset):
    at = dataset.position()
    slice.set_position(at)
    if event == "slow" and not Path("relieved").exists():
        if fleet.worker_index() == 1:
            time.sleep(0.1)
        elif slice.worker_index() % 2 == 1:
            Path("relieved").touch()
    if event == "raise" and at.epoch == 1 and slice.worker_index() == 3:
        raise KeyError("the program's own fault")
    if ":" in event and at.epoch == 1 and at.rows == 160 and slice.worker_index() == 1:
        victim, number = event.split(":")
        signal_once(victim, int(number))

def train(slice):
    slice.init_worker()
    dataset = fl.QueueDataset(schema, "../rows.csv", slice, batch_size=8, shuffle_buffer=500)
    if at := slice.resume():
        dataset.seek(at)
    while dataset.epoch < 4:
        handler = lambda _: note_step(slice, dataset)
        fl.train_from_dataset(slice.main_program(), dataset, fetch_handler=handler)
        slice.set_position(dataset.position())
    slice.barrier_worker()
    if slice.is_first_worker():
        slice.save_inference_model("model", inputs.all, [logit])
    slice.stop_worker()

run_role(fleet, train)
"""


def run_program(folder, event, launch=LAUNCH):
    Path(folder).mkdir()
    command = [*launch, sys.executable, "-c", PROGRAM, event]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


@pytest.fixture(autouse=True)
def rows(in_empty_folder):
    views(4000).rename(columns={"clicked": "label"}).to_csv("rows.csv", index=False)


@pytest.mark.parametrize(
    ("event", "words"),
    [
        (f"trainer:{signal.SIGKILL}", "trainer 0 at 127.0.0.1 takes over slice 1"),
        (f"trainer:{signal.SIGTERM}", "was told to stop, and has left"),
        (f"server:{signal.SIGKILL}", "and the job goes on without it"),
        ("slow", "stays slow"),
    ],
)
def test_the_job_ends_with_the_bytes_of_a_lone_process(event, words):
    lone, job = run_program("lone", "calm", launch=[]), run_program("job", event)
    assert (lone.returncode, job.returncode) == (0, 0), lone.stderr + job.stderr
    assert words in job.stderr
    assert "restarting the job" not in job.stderr
    saved = [Path(side, "model/model.flotilla").read_bytes() for side in ("lone", "job")]
    assert saved[0] == saved[1]


@pytest.mark.parametrize("launch", [[], LAUNCH], ids=["lone", "cluster"])
def test_an_exception_in_a_slice_ends_the_job_as_itself(launch):
    job = run_program("job", "raise", launch)
    assert job.returncode == 1
    assert 'KeyError: "the program\'s own fault"' in job.stderr


def test_train_takes_slices_and_replicas():
    options = {"model": "fm", "label": "clicked", "epochs": 1, "slices": 3}
    lone = fl.train(views(2000), **options)
    cluster = fl.train(views(2000), **options, server_num=2, worker_num=2, replicas=2)
    assert lone.predict(views(50)).tolist() == cluster.predict(views(50)).tolist()
