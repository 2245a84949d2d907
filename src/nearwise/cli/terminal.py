"""Text that is safe to show on a terminal."""

import sys


def printable(text: str) -> str:
    """Show control characters as escapes, so that a cell cannot drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def note(message: str) -> None:
    print(printable(" ".join(message.split())), file=sys.stderr)


def shortened(text: str, length: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else text[: length - 3] + "..."
