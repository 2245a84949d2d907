"""How a sentence-transformers model asks to be used. Reading this needs no PyTorch."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

# Their cards ask for prompts, which their configurations do not declare.
_E5 = re.compile(r"intfloat/(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?")
_E5_PROMPTS = "query: ", "passage: "


class Usage(NamedTuple):
    similarity: str
    feature_prompt: str | None
    """None where features take the prompt for documents."""


def read_usage(model: str, folder: Path) -> Usage:
    config = _read(folder / "config_sentence_transformers.json") or {}
    prompts, default = config.get("prompts") or {}, config.get("default_prompt_name")
    return Usage(_similarity(config, folder), _feature_prompt(model, prompts, default))


def search_prompts(model: str, prompts: dict[str, str], default: str | None) -> tuple[str, str]:
    """For queries, and for documents. `default` names the prompt for any other use."""
    query = _first(prompts, "query", default)
    document = _first(prompts, "document", "passage", "corpus", default)
    if not (query or document) and _E5.fullmatch(model):
        return _E5_PROMPTS
    return query, document


def _feature_prompt(model: str, prompts: dict[str, str], default: str | None) -> str | None:
    query, document = search_prompts(model, prompts, default)
    prompt = _first(prompts, "classification", "Classification", default)
    if not prompt and (query, document) == _E5_PROMPTS:
        return query  # As E5's card asks.
    return prompt if prompt and prompt != document else None


def _similarity(config: dict[str, Any], folder: Path) -> str:
    name = config.get("similarity_fn_name")
    if name not in ("dot", "euclidean", "manhattan"):
        return "cosine"
    modules = _read(folder / "modules.json")
    ends_at_length_1 = modules and modules[-1]["type"].endswith(".Normalize")
    # At length 1, the dot product and the Euclidean distance rank as the cosine does.
    if ends_at_length_1 and name != "manhattan" and not config.get("truncate_dim"):
        return "cosine"
    return name


def _first(prompts: dict[str, str], *names: str | None) -> str:
    return next((prompts[name] for name in names if name and prompts.get(name)), "")


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else None
