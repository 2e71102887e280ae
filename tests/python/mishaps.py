"""For programs with slices and two replicas, which signal their own job's processes."""

import os
import time
from pathlib import Path


def run_role(fleet, train):
    if fleet.is_server():
        Path(f"server-{fleet.server_index()}").write_text(str(os.getpid()))
        fleet.init_server()
        fleet.run_server()
    else:
        fleet.run_slices(train)


def signal_once(victim, number):
    """Signals server 0 if the victim is "server", or else this trainer, once in the whole job."""
    marker = Path(f"signalled-{victim}")
    if marker.exists():
        return
    marker.touch()
    # Until both partitions have their copies, the job cannot outlast the loss of a server.
    while Path("log/serverlog.1").read_text().count("has a copy") < 2:
        time.sleep(0.01)
    os.kill(int(Path("server-0").read_text()) if victim == "server" else os.getpid(), number)
