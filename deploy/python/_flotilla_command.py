"""Starts the `flotilla` command that the package holds.

This module lies beside the package, so that the command does not wait for it to be imported.
"""

import os
import signal
import sys

PATH = os.path.join(os.path.dirname(__file__), "flotilla", "bin", "flotilla")
PR_SET_PDEATHSIG = 1


def main() -> None:
    # Python ignores these two signals, and the command would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(PATH, ["flotilla", *sys.argv[1:]])


def end_with_parent(parent: int) -> None:
    """Asks for SIGTERM when that process dies. The request outlasts `main`'s exec."""
    import ctypes

    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
    if os.getppid() != parent:
        sys.exit(1)


# flotilla.train starts a cluster's launcher in this way, with its own process id first.
if __name__ == "__main__":
    end_with_parent(int(sys.argv.pop(1)))
    main()
