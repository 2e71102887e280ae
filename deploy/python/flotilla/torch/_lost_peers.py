"""Names a lost process to a trainer that is waiting for it inside PyTorch.

PyTorch would wait half an hour for a frozen peer, and raises an error without a name for a dead
one. The servers know of both.
"""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import TracebackType

from .. import _native
from .._errors import Error, PeerLostError, exit_restartably
from ._trainers import Trainers

SECONDS_BETWEEN_CHECKS = 2


@contextlib.contextmanager
def watching_peers(
    client: _native.TableClient, trainers: Trainers, steps: Callable[[], int]
) -> Iterator[None]:
    """Ends this process with the cause if the job fails, unless it notices that by itself."""
    has_ended = threading.Event()

    def failure() -> PeerLostError | None:
        if not trainers.lock.acquire(timeout=1):
            return None
        try:
            if not has_ended.is_set():
                client.check_peers()
        except PeerLostError as error:
            return error
        except Error:
            pass  # The training thread has had this one.
        finally:
            trainers.lock.release()
        return None

    def watch() -> None:
        seen = steps()
        while not has_ended.wait(SECONDS_BETWEEN_CHECKS):
            is_stalled, seen = seen == steps(), steps()
            error = failure() if is_stalled else None
            if error and not has_ended.wait(SECONDS_BETWEEN_CHECKS):
                exit_restartably(error)

    report = sys.excepthook

    def report_the_cause(
        kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        # The servers' news comes a moment after PyTorch's own connection has broken.
        deadline = time.monotonic() + 1
        while isinstance(error, RuntimeError) and time.monotonic() < deadline:
            if has_ended.is_set():
                break
            if cause := failure():
                cause.__context__ = error
                exit_restartably(cause)
        report(kind, error, traceback)

    sys.excepthook = report_the_cause
    threading.Thread(target=watch, name="flotilla", daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()
