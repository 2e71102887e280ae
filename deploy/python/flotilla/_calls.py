"""Makes long calls of the engine answer to Ctrl-C."""

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from types import FrameType
from typing import TypeVar

from . import _native

Result = TypeVar("Result")

TICK_SECONDS = 0.2


def interruptibly(
    call: Callable[[_native.Stop], Result], on_tick: Callable[[], None] = lambda: None
) -> Result:
    """Runs the call on another thread, so that this one can run the handlers of signals.

    If one raises, the call is asked to stop, and has ended by the time the exception is passed on.
    """
    stop = _native.Stop()
    with ThreadPoolExecutor(1, "flotilla") as thread:
        try:
            future = thread.submit(call, stop)
            while not wait([future], TICK_SECONDS).done:
                on_tick()
            return future.result()
        finally:
            stop.request()


@contextmanager
def keeping_interruptions() -> Iterator[None]:
    """Raises what Ctrl-C raised in the block, even if that was turned into another error there.

    Arrow's stream interface passes on only the text of an exception in a table's producer.
    """
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    raised: list[BaseException] = []

    def handle_and_note(number: int, frame: FrameType | None) -> None:
        try:
            handler(number, frame)
        except BaseException as interruption:
            raised.append(interruption)
            raise

    saved = _native.SavedSigint()
    signal.signal(signal.SIGINT, handle_and_note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        saved.restore()
        if raised:
            raise raised[0] from None
