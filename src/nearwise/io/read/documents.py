"""A folder of text, Markdown, HTML and PDF files as documents."""

import logging
from collections.abc import Iterable
from pathlib import Path

from nearwise.core.hints import FilePath
from nearwise.core.notices import warn
from nearwise.encode.tables.spelling import listed
from nearwise.io.read import images
from nearwise.io.read.folders import list_files, walk
from nearwise.io.read.tables import errors_of
from nearwise.io.read.text import format_of, read_text

_HTML = ".html", ".htm", ".xhtml"
SUFFIXES = ".txt", ".text", *images.PAGE_SUFFIXES
_ASSETS = {*images.SUFFIXES, ".svg", ".css", ".js", ".map", ".woff", ".woff2", ".ttf", ".eot"}
_MOST_NAMED = 5  # so that a warning stays a few lines long


def read_documents(folder: FilePath, *, encoding: str | None = None) -> dict[str, str]:
    """Read the text, Markdown, HTML and PDF files of a folder and of its subfolders.

    Hidden files, pictures, styles and scripts are left out. A warning names the files of other
    kinds, those that are damaged, and those that hold no text, such as scanned pages.

    Parameters
    ----------
    folder : str or path
        The folder to read.
    encoding : str or None
        The encoding of the text and HTML files. None detects it for each.

    Returns
    -------
    dict of str to str
        The text of each file, by its path within the folder. `SearchAdapter`, `Links` and
        `Index` take it as it is, and an index uses the paths as its ids.

    See Also
    --------
    read_table : Read a table, which may hold a document in each row.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from nearwise import read_documents
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "oak.html").write_text("<p>Oaks grow <b>slowly</b>.</p>")
    ...     read_documents(folder)
    {'oak.html': 'Oaks grow slowly.'}
    """
    folder = Path(folder).expanduser()
    return require_text(folder, read_files(folder, document_names(folder), encoding))


def document_names(folder: Path) -> list[str]:
    """The pictures, styles and scripts of pages are no documents, so they bring no warning."""
    found = (own for own in walk(folder) if Path(own[0]).suffix.lower() not in _ASSETS)
    return list_files(folder, SUFFIXES, found)


def read_files(folder: Path, names: Iterable[str], encoding: str | None) -> dict[str, str]:
    """Those that can be read and hold some text. One bad file must not stop a search of all."""
    texts, faults = {}, []
    for name in names:
        try:
            with errors_of(folder / name):
                texts[name] = _text_of(folder / name, encoding).strip()
        except (ValueError, OSError) as error:
            faults.append(str(error).rstrip("."))
    if faults:
        warn(f"Left out {len(faults)} of the files. {'. '.join(faults[:_MOST_NAMED])}.")
    if empty := [repr(name) for name, text in texts.items() if not text]:
        warn(
            f"In {folder}, left out {listed(empty, _MOST_NAMED, ',')}, in which there is no text. "
            "Scanned pages need text recognition (OCR) first."
        )
    return {name: text for name, text in texts.items() if text}


def require_text(folder: Path, texts: dict[str, str]) -> dict[str, str]:
    if not texts:
        raise ValueError(f"No file in {folder} holds any text that can be read.")
    return texts


def _text_of(path: Path, encoding: str | None) -> str:
    if format_of(path) == ".pdf":
        from pypdf import PdfReader

        # Without a handler, each flaw that it reads past would be printed.
        if not (log := logging.getLogger("pypdf")).handlers:
            log.addHandler(logging.NullHandler())
        return "\n\n".join(page.extract_text() for page in PdfReader(path).pages)
    text = read_text(path, encoding).content
    if format_of(path) in _HTML:
        from html_text import extract_text

        return extract_text(text)
    return text
