"""Questions in the terminal."""

import sys
from collections.abc import Callable


def read_reply(prompt: str, is_valid: Callable[[str], bool]) -> str | None:
    """Ask until the reply, in lower case, is valid. None if the user quits, or the input ends."""
    while True:
        print(prompt, end="", flush=True)
        line = sys.stdin.readline()
        if not sys.stdin.isatty() or not line:
            print()
        if not line or (reply := line.strip().lower()) in ("q", "quit"):
            return None
        if is_valid(reply):
            return reply
