"""The socket, and the server that runs on it."""

import gc
import os
import re
import socket
import sys
from contextlib import suppress

import uvicorn
from fastapi import FastAPI

from nearwise.serve.guards import is_loopback

_TOKEN = re.compile(r"[A-Za-z0-9._~-]{16,}")
# A request gives up the interpreter's lock in each NumPy call, and waits this long to get it
# back from a refit. Python's usual 5 ms add up to a pause that shows.
_SWITCH_SECONDS = 0.0002


def listen(host: str, port: int, token: str | None) -> socket.socket:
    if token is None and not is_loopback(host):
        raise ValueError(
            f"Other machines could reach {host!r}, so it needs a token. Set NEARWISE_TOKEN or "
            "pass token=."
        )
    if token is not None and not _TOKEN.fullmatch(token):
        raise ValueError(
            "A token needs at least 16 characters, which may be letters, digits, or any of . _ ~ "
            "and -."
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise OSError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another port= or host=."
        ) from error
    # Otherwise each small response waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(app: FastAPI, listener: socket.socket) -> None:
    """Until Ctrl-C."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # A full collection of all that is loaded would stop every thread.
    config = uvicorn.Config(app, log_level="warning", ws="none", proxy_headers=False)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
