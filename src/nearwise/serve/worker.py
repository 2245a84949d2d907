"""A second process for refits. In a thread, LAPACK would hold the interpreter from requests."""

import os
import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import get_context
from multiprocessing.connection import Connection
from typing import Any

from nearwise.notices import quiet
from nearwise.runtime.workers import thread_limit

_NICENESS = 10


class Worker:
    """Call it with a function and its arguments, from one thread. It starts when first needed."""

    def __init__(self) -> None:
        self._process: Any = None
        self._is_closed = False

    def __call__(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self._is_closed:
            raise OSError("The server is stopping.")
        if not (self._process and self._process.is_alive()):
            self._start()
        try:
            self._pipe.send((function, arguments))
            result, error = self._pipe.recv()
        except (EOFError, OSError):
            self._stop()
            raise OSError("Its process was stopped, perhaps for lack of memory.") from None
        if error:
            raise error
        return result

    def _start(self) -> None:
        context = get_context("spawn")  # A fork would copy the locks that other threads hold.
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_work, args=[far_end], daemon=True)
        with far_end:
            self._process.start()

    def close(self) -> None:
        self._is_closed = True
        self._stop()

    def _stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.join()


def _work(pipe: Connection) -> None:
    """Until the server's end of the pipe closes, as it does even if the server is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    with suppress(EOFError, OSError), quiet(), thread_limit(-2):  # One core is for requests.
        while True:
            function, arguments = pipe.recv()
            try:
                outcome: Any = function(*arguments), None
            except Exception as error:
                outcome = None, error
            pipe.send(outcome)
