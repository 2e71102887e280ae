"""Checks the models of the protocol with Spin, and that Spin finds each fault put into them."""

import re
import subprocess
from pathlib import Path

import pytest


def verify(folder, model, *definitions):
    """Searches all of the model's states, and returns what Spin's verifier prints."""
    source = Path(__file__).with_name(f"{model}.pml")
    subprocess.run(
        ["spin", *(f"-D{one}" for one in definitions), "-a", source], cwd=folder, check=True
    )
    subprocess.run("gcc -O1 -w -DSAFETY -DNOREDUCE -o pan pan.c".split(), cwd=folder, check=True)
    search = ["./pan", "-m100000", "-w22"]
    return subprocess.run(search, cwd=folder, capture_output=True, text=True).stdout


@pytest.mark.parametrize("model", ["agreement", "failover"])
def test_the_protocol_holds(tmp_path, model):
    printed = verify(tmp_path, model)
    assert "errors: 0" in printed, printed
    assert not re.search("Search not completed|depth too small", printed), printed


@pytest.mark.parametrize(
    ("model", "fault"),
    [
        ("agreement", "HALF_IS_ENOUGH"),
        ("failover", "ANSWER_AT_ONCE"),
        ("failover", "READY_AT_ONCE"),
    ],
)
def test_a_weaker_protocol_does_not(tmp_path, model, fault):
    assert re.search(r"pan:1: assertion violated", verify(tmp_path, model, fault))
