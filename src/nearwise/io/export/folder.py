"""A pretrained model with an adapter's maps after it, as a sentence-transformers folder."""

import copy
import json
import os
import shutil
import uuid
from pathlib import Path

import numpy as np

from nearwise.core import extras
from nearwise.core.atomic import remove_abandoned_drafts
from nearwise.encode.text.encoder import TextEncoder

_LIST = "nearwise_files.json"  # By it, an earlier export is told from a folder of other things.


def check_replaceable(path: Path) -> None:
    if not (parent := path.resolve().parent).is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {parent}.")
    if not os.access(parent, os.W_OK):
        raise PermissionError(f"Cannot write {path}: the folder {parent} is read-only.")
    if path.exists() and not path.is_dir():
        raise OSError(f"Cannot write the folder {path}: a file has that name. Choose another.")
    own = json.loads((path / _LIST).read_bytes()) if (path / _LIST).is_file() else []
    for name in (name for name in _contents(path) if name not in own and name != _LIST):
        raise OSError(
            f"Cannot write {path}: it holds {name}, which is not part of an earlier export. "
            "Choose a new name."
        )


def write(path: Path, encoder: TextEncoder, queries: np.ndarray, documents: np.ndarray) -> None:
    if path.resolve() == Path(encoder.model or "").expanduser().resolve():
        raise ValueError(f"{path} is the adapter's own text model. Choose another name.")
    network = copy.deepcopy(encoder._sentence_transformer()).to("cpu").float()
    modules = extras.require("sentence_transformers.sentence_transformer.modules", "text")
    torch, network.truncate_dim = extras.require("torch", "text"), None
    width = network.get_embedding_dimension()
    is_cosine = encoder.similarity_ == "cosine"

    def route(matrix: np.ndarray, *, normalize: bool) -> list[object]:
        # The columns of zeros cut what a truncate_dim did, which comes after all modules.
        weight = torch.tensor(np.pad(matrix, ((0, 0), (0, width - matrix.shape[1]))))
        dense = modules.Dense(width, len(matrix), False, None, init_weight=weight)
        return [dense, modules.Normalize()] if normalize else [dense]

    routes = route(queries, normalize=True), route(documents, normalize=is_cosine)
    network.append(modules.Router.for_query_document(*routes))
    network.prompts = dict(zip(["query", "document"], encoder._prompts(), strict=True))
    network.default_prompt_name = "document" if network.prompts["document"] else None
    network.similarity_fn_name = encoder.similarity_
    path = path.resolve()
    remove_abandoned_drafts(path.parent)
    draft, old = (path.with_name(f".{uuid.uuid4().hex}.part") for _ in range(2))
    try:
        network.save(str(draft), create_model_card=False)
        (draft / _LIST).write_text(json.dumps(_contents(draft), indent=2))
        check_replaceable(path)
        if path.exists():  # No rename replaces a folder that has files.
            path.rename(old)
        draft.rename(path)
    finally:
        if old.exists() and not path.exists():
            old.rename(path)
        for folder in draft, old:
            shutil.rmtree(folder, ignore_errors=True)


def _contents(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))
