"""One revision of a sentence-transformers model: where it lies, and what it makes of texts."""

import math
import re
from functools import lru_cache, partialmethod
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

import numpy as np

from nearwise import extras

_FILES = "*.json", "*.txt", "*.model", "*.safetensors"  # Neither code nor pickles.
_OF_FOLDER = "sha256:"
# Their cards ask for prompts, which their configurations do not declare.
_E5 = re.compile(r"intfloat/(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?")


def find_revision(model: str, revision: str | None) -> str:
    """The hash of a commit on the hub, or of a folder's files."""
    if not Path(model).is_dir():
        return _downloaded(model, revision).name
    if revision is not None:
        raise ValueError(f"{model!r} is a folder, so it has no revisions. Leave revision out.")
    return _digest(Path(model))


def _downloaded(model: str, revision: str | None) -> Path:
    hub, utils = (extras.require(f"huggingface_hub{part}", "text") for part in ("", ".utils"))
    name = model if "/" in model else f"sentence-transformers/{model}"

    class LateBar(utils.tqdm):  # type: ignore[name-defined]
        """Files that are already here show no bar."""

        __init__ = partialmethod(utils.tqdm.__init__, delay=1)

    options = {"revision": revision, "allow_patterns": list(_FILES), "tqdm_class": LateBar}
    try:
        return Path(hub.snapshot_download(name, **options))
    except utils.HFValidationError:
        raise FileNotFoundError(
            f"The text model {model!r} is neither a folder nor a name such as owner/model."
        ) from None
    except Exception as error:  # The hub and its HTTP client have many kinds.
        at = f" at revision {revision}" if revision else ""
        raise OSError(
            f"The text model {model!r}{at} is no folder, is not on this machine, and could not be "
            f"downloaded ({type(error).__name__}). Check its name and the connection. Without a "
            f"connection, run 'hf download {name}{at.replace('at ', '--')}' elsewhere, and copy "
            "the Hugging Face cache (HF_HOME) here."
        ) from error


def _digest(folder: Path) -> str:
    digest = sha256()
    for name in sorted(p.relative_to(folder).as_posix() for f in _FILES for p in folder.rglob(f)):
        with (folder / name).open("rb") as file:
            digest.update(name.encode() + file_digest(file, "sha256").digest())
    return _OF_FOLDER + digest.hexdigest()


def _folder(model: str, revision: str) -> Path:
    if not revision.startswith(_OF_FOLDER):
        return _downloaded(model, revision)
    if not Path(model).is_dir():
        raise FileNotFoundError(
            f"This needs the text model in the folder {Path(model).absolute()}, which is missing. "
            "Copy the model there, or fit again."
        )
    if _digest(Path(model)) != revision:
        raise ValueError(
            f"The text model in {model} has changed since the fit, so its vectors would not match. "
            "Put the old files back, or fit again."
        )
    return Path(model)


@lru_cache(maxsize=2)
def load(model: str, revision: str, device: str) -> Any:
    """Encoders share the network through this cache, so that copying one copies no weights."""
    folder = _folder(model, revision)
    weighted = {path.parent for path in folder.rglob("*.safetensors")}
    if not weighted or {path.parent for path in folder.rglob("pytorch_model*.bin")} - weighted:
        raise ValueError(
            f"The text model {model!r} lacks weights in the safetensors format, and nearwise opens "
            "no pickle. If you trust it, load it with SentenceTransformer, save it to a folder, "
            "and name that folder."
        )
    library = extras.require("sentence_transformers", "text")
    try:
        return library.SentenceTransformer(
            str(folder), device=device, trust_remote_code=False, local_files_only=True
        )
    except Exception as error:  # Damage can surface from any parser, as any exception.
        cause = "it needs code of its own, which nearwise never runs"
        cause = cause if "trust_remote_code" in str(error) else str(error).rstrip(".")
        raise ValueError(f"Cannot load the text model {model!r}: {cause}.") from error


def own_prompts(model: str, network: Any) -> tuple[str, str]:
    """For queries, and for documents."""
    declared = network.prompts
    query, document = (
        next(filter(None, map(declared.get, [*names, network.default_prompt_name])), "")
        for names in (["query"], ["document", "passage", "corpus"])
    )
    if not (query or document) and _E5.fullmatch(model):
        return "query: ", "passage: "
    return query, document


def embed(network: Any, texts: list[str], prompt: str, *, are_queries: bool) -> np.ndarray:
    encode = network.encode_query if are_queries else network.encode_document
    vectors = encode(texts, prompt=prompt, normalize_embeddings=True, show_progress_bar=False)
    if not np.isfinite(vectors).all():
        raise ValueError("The text model gave vectors that are not finite. Check its weights.")
    return vectors


def cut_lengths(network: Any, texts: list[str], prompt: str) -> list[int]:
    """For each text, the count of tokens at which the model cuts it, or 0 if it reads it all."""
    if (limit := network.max_seq_length) in (None, math.inf):
        return [0] * len(texts)
    prompted = [prompt + text for text in texts]
    tokens = network.tokenizer(prompted, truncation=True, max_length=limit + 1)["input_ids"]
    return [limit * (len(ids) > limit) for ids in tokens]
