"""A file's bytes as text."""

import gzip
from pathlib import Path

from nearwise.runtime.memory import require_memory

_CHUNK = 1 << 26


def read_text(path: Path) -> str:
    """Every line ends in a line feed alone. A name that ends in .gz is unpacked."""
    content = bytearray()
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            content += chunk
            require_memory(10 * len(content), f"Reading {path}", "Use fewer of its rows.")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        from bs4 import UnicodeDammit

        text = UnicodeDammit(bytes(content), user_encodings=["cp1252"]).unicode_markup or ""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def format_of(path: Path) -> str:
    """The suffix that tells the format, such as ".csv" for "A.CSV.GZ"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix
