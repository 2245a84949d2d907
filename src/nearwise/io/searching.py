"""An index of the documents in a file or a folder. That of a folder is kept for the next search."""

import json
from contextlib import suppress
from hashlib import file_digest, sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from nearwise.core.atomic import replacing
from nearwise.core.folders import cache_folder, make_private_folder
from nearwise.core.notices import quiet
from nearwise.encode.text.encoder import TextEncoder
from nearwise.encode.text.inputs import encodable
from nearwise.encode.text.passages import Passages
from nearwise.io.model.file import load, save
from nearwise.io.read.documents import document_names, read_files, require_text
from nearwise.jobs.search.adapter import SearchAdapter
from nearwise.use.index import Index

NAME, TEXT = "name", "text"
"""The metadata of such an index. Where texts were cut, their passages take the place of `TEXT`."""


def index_of(adapter: SearchAdapter, X: Any, names: np.ndarray, texts: list[str] | None) -> Index:
    """`X` is either the `texts` or their vectors."""
    is_cut = X is texts and texts and Passages.of(texts, adapter.passage_length_).are_cut
    metadata = {NAME: names} | ({TEXT: encodable(texts)} if texts and not is_cut else {})
    return Index(adapter).add(X, metadata=metadata)


def folder_index(
    folder: Path, adapter: SearchAdapter, model: Path | None, encoding: str | None
) -> Index:
    """Under the `adapter` that was loaded from `model`. With no model, it is fitted on the folder.

    It is built again whenever a file has changed, so it is always what a first search would build.
    Only the changed files are then read. A cache that is damaged or cannot be written costs time.
    """
    with quiet():
        stamps = {name: _stamp(folder / name) for name in document_names(folder)}
    state, encoder = None, adapter.encoder
    if model:
        with model.open("rb") as file:
            state = file_digest(file, "sha256").hexdigest()
    elif encoder:
        state = TextEncoder(encoder).fit(["a text"]).revision_
    prefix, settings = _digest(str(folder.resolve())), [version("nearwise"), encoding]
    kind = f"{prefix}-{_digest(str(model.resolve()) if model else encoder)}"
    path = cache_folder("folders") / f"{kind}-{_digest([state, settings, stamps])}.nw"
    with suppress(OSError, ValueError):
        if isinstance(index := load(path), Index):
            return index

    document_names(folder)  # for its warning, which one search need give
    documents = _texts(folder, stamps, encoding, path.with_name(f"{prefix}.json"))
    texts, names = list(documents.values()), np.array(encodable(list(documents)), object)
    index = index_of(adapter if model else adapter.fit(texts), texts, names, texts)
    with suppress(OSError, ValueError):
        make_private_folder(path.parent)
        for earlier in path.parent.glob(f"{kind}-*.nw"):
            earlier.unlink()
        save(index, path)
    return index


def _texts(
    folder: Path, stamps: dict[str, list[int]], encoding: str | None, path: Path
) -> dict[str, str]:
    """`path` keeps them, each under a key that changes with its file."""
    keys, known = {name: _digest([name, stamp, encoding]) for name, stamp in stamps.items()}, {}
    with suppress(OSError, ValueError):
        known = json.loads(path.read_bytes())
    new = read_files(folder, [name for name in stamps if keys[name] not in known], encoding)
    texts = {name: text for name in stamps if (text := new.get(name) or known.get(keys[name]))}
    with suppress(OSError, ValueError):
        make_private_folder(path.parent)
        with replacing(path) as file:
            file.write(json.dumps({keys[name]: text for name, text in texts.items()}).encode())
    return require_text(folder, texts)


def _stamp(path: Path) -> list[int]:
    """The time of the last change of any kind shows an edit whose own time was set back."""
    facts = path.stat()
    return [facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns]


def _digest(value: Any) -> str:
    return sha256(json.dumps(value).encode()).hexdigest()[:24]
