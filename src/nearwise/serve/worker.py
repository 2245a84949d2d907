"""A second process for refits. In a thread, LAPACK would hold the interpreter from requests."""

import os
import pickle
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from subprocess import PIPE, Popen
from typing import IO, Any

from nearwise.core.notices import quiet
from nearwise.core.workers import thread_limit

_NICENESS = 10  # Requests come first when the cores are few.
_BROKEN = EOFError, OSError, ValueError, pickle.UnpicklingError  # A closed pipe gives any of these.


class Worker:
    """Call it with a function and its arguments, from one thread. It starts when first needed.

    A pool's process would outlive a killed server, and print a traceback on an early Ctrl-C.
    """

    def __init__(self) -> None:
        self._process: Any = None
        self._is_closed = False

    def __call__(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self._is_closed:
            raise OSError("The server is stopping.")
        if self._process is None:
            command = [sys.executable, "-P", "-m", __name__]
            self._process = Popen(command, stdin=PIPE, stdout=PIPE, start_new_session=True)
        process = self._process
        try:
            _send((function, arguments), process.stdin)
            result, error = pickle.load(process.stdout)
        except _BROKEN:
            self._stop()
            raise OSError(
                "The process that does the fitting was stopped, perhaps for lack of memory."
            ) from None
        if error:
            raise error
        return result

    def close(self) -> None:
        self._is_closed = True
        self._stop()

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()


def _send(value: Any, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(value))
    pipe.flush()


def _work() -> None:
    """Until the server's ends of the pipes close, as they do even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform != "win32":
        os.nice(_NICENESS)
    results = os.dup(1)
    os.dup2(2, 1)  # Whatever a library prints must not get among them.
    # One core is left for requests.
    with suppress(*_BROKEN), open(results, "wb") as pipe, quiet(), thread_limit(-2):
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            try:
                outcome: Any = function(*arguments), None
            except Exception as error:
                outcome = None, error
            _send(outcome, pipe)


if __name__ == "__main__":
    _work()
