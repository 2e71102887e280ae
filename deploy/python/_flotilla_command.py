"""Starts the `flotilla` command that the package holds.

This module lies beside the package, so that the command does not wait for it to be imported.
"""

import os
import signal
import sys

PATH = os.path.join(os.path.dirname(__file__), "flotilla", "bin", "flotilla")


def main() -> None:
    # Python ignores these two signals, and the command would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(PATH, ["flotilla", *sys.argv[1:]])
