"""A file's bytes as text."""

import gzip
import re
from pathlib import Path
from typing import NamedTuple

import chardet

from nearwise.core.notices import warn
from nearwise.io.read.limits import check_memory

_CHUNK = 1 << 24  # bytes between two checks of memory, which stop a packed file that swells
UTF_8 = "utf-8"
_UTF_8_FORMS = UTF_8, "utf-8-sig", "ascii"
_UNICODE = *_UTF_8_FORMS, "utf-16", "utf-16-le", "utf-16-be", "utf-32"
# One for each script. A table has too few words to tell two of the same script apart: offered
# cp1250 as well, chardet reads the ñ of most Spanish tables as ń.
_LEGACY = "cp1252", "cp1251", "cp1253", "cp1255", "cp1256", "cp932", "cp949", "gb18030"
_FOREIGN_WORD = re.compile(r"[a-zA-Z]{0,12}[^\0-\x7f][^\s,;|\"]{0,20}")


class Text(NamedTuple):
    content: str
    """Every line ends in a line feed alone."""
    encoding: str


def read_text(path: Path, given: str | None = None, usual: str | None = None) -> Text:
    """A name that ends in .gz is unpacked.

    `given` is the user's word for the encoding. `usual` is that of a related file, which this one
    shares unless it is in Unicode.
    """
    content = bytearray()
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            content += chunk
            check_memory(path, 10 * len(content))
    legacy = None if usual in _UNICODE else usual
    encoding = given or _detected(content, () if legacy else _LEGACY) or legacy or UTF_8
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"line {line} is not text in {encoding}; correct it, or name the encoding with "
            "encoding="
        ) from None
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    encoding = UTF_8 if encoding in _UTF_8_FORMS else encoding
    if not given and encoding != UTF_8:
        word = _FOREIGN_WORD.search(text)
        example = f", in which it has the text {word[0]!r}" if word else ""
        warn(
            f"{path} is not in UTF-8, and was read as {encoding}{example}. If that is wrong, pass "
            "encoding=. With encoding='utf-8', the line that is not UTF-8 is named."
        )
    return Text(text, encoding)


def _detected(content: bytearray, legacy: tuple[str, ...]) -> str | None:
    return chardet.detect(
        content,
        max_bytes=len(content) + 1,
        include_encodings=_UNICODE + legacy,
        no_match_encoding=legacy[0] if legacy else None,
        compat_names=False,
    )["encoding"]


def format_of(path: Path) -> str:
    """The suffix that tells the format, such as ".csv" for "A.CSV.GZ"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix
