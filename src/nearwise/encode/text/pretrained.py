"""One revision of a sentence-transformers model: how it asks to be used, and its vectors."""

import json
import math
import re
import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from nearwise.core import extras
from nearwise.core.notices import warn
from nearwise.encode.pretrained import hub

# Their cards ask for prompts, which their configurations do not declare.
_E5 = re.compile(r"intfloat/(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?")
_E5_PROMPTS = "query: ", "passage: "
# The library renders a chat template in Jinja's sandbox.
HUB = hub.Hub(
    "text model", "text", "SentenceTransformer", "sentence-transformers/", (*hub.FILES, "*.jinja")
)
# Each call sets the truncation of a tokenizer, which all threads share.
_tokenizing = threading.Lock()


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


def find(model: str, revision: str | None) -> tuple[str, str, str | None]:
    """The model's exact revision, its similarity, and its prompt for features.

    That prompt is None where it is the one for documents. Reading these needs no PyTorch.
    """
    revision, folder = HUB.find(model, revision)
    try:
        config = _read(folder / "config_sentence_transformers.json") or {}
        prompts, default = config.get("prompts") or {}, config.get("default_prompt_name")
        return revision, _similarity(config, folder), _feature_prompt(model, prompts, default)
    except (ValueError, LookupError, TypeError, AttributeError) as error:  # Its JSON is damaged.
        raise HUB.failed_load(model, error) from error


@lru_cache(maxsize=2)
def load(model: str, revision: str, device: str, pins_template: bool) -> Any:
    """Encoders share the network through this cache, so that copying one copies no weights."""
    processor_options: dict[str, Any] = {}
    if pins_template:
        folder = HUB.folder(model, revision)
    else:
        folder, processor_options = _as_in_version_1(model, revision)
    library, torch = (extras.require(name, "text") for name in ("sentence_transformers", "torch"))
    with HUB.loading(model, device):
        network = library.SentenceTransformer(
            str(folder), device=device, trust_remote_code=False, local_files_only=True,
            model_kwargs={"dtype": torch.float32}, processor_kwargs=processor_options,
        )  # fmt: skip
        for module, inner_folder in _transformers_in(network, folder):
            _check_weights(module, inner_folder)
    return network.float()  # A model without a transformer ignores the dtype above.


def _as_in_version_1(model: str, revision: str) -> tuple[Path, dict[str, Any]]:
    """The files, and options for the tokenizer. That version fetched and hashed no template."""
    if hub.is_of_folder(revision):
        return replace(HUB, files=hub.FILES).folder(model, revision), {}
    folder = HUB.folder(model, revision)
    # A model that lists its modules either ignores its template or cannot run without it.
    if (folder / "modules.json").exists() or not (folder / "chat_template.jinja").exists():
        return folder, {}
    warn(
        f"The text model {model!r} has a chat template, which the nearwise that saved this encoder "
        "did not download. It is still left out, to match the saved vectors. Fit again to use it."
    )
    config = json.loads((folder / "tokenizer_config.json").read_bytes())
    return folder, {"chat_template": config.get("chat_template")}


def _transformers_in(network: Any, folder: Path) -> Iterator[tuple[Any, Path]]:
    """Each module that wraps a network of the transformers library, and the folder of its files."""
    from sentence_transformers.sentence_transformer.modules import Router, Transformer

    def within(module: Any, path: Path) -> Iterator[tuple[Any, Path]]:
        if isinstance(module, Transformer):
            yield module, path
        elif isinstance(module, Router):
            config = Router.load_config(str(path)) or Router.load_config(
                str(path), config_filename="config.json"
            )
            for route, names in config["structure"].items():
                for inner, name in zip(module.sub_modules[route], names, strict=True):
                    yield from within(inner, path / name)

    paths = {entry["name"]: entry["path"] for entry in _read(folder / "modules.json") or []}
    for name, module in network.named_children():
        yield from within(module, folder / paths.get(name, ""))


def _check_weights(module: Any, folder: Path) -> None:
    """sentence-transformers drops the report of what was missing, so the files are opened again."""
    model = module.auto_model
    # sentence-transformers finds this encoder's weights inside those of a larger model.
    renames = {r"^model\.encoder\.": ""} if type(model).__name__ == "T5Gemma2Encoder" else None
    _, report = type(model).from_pretrained(
        folder, config=model.config, dtype="auto", key_mapping=renames, use_safetensors=True,
        local_files_only=True, output_loading_info=True,
    )  # fmt: skip
    outputs = [way["method_output_name"] for way in module.modality_config.values()]
    hub.require_weights(report["missing_keys"], uses_pooler="pooler_output" in outputs)


def embed(
    network: Any, texts: list[str], prompt: str, *, are_queries: bool, normalize: bool
) -> np.ndarray:
    encode = network.encode_query if are_queries else network.encode_document
    with _tokenizing, hub.full_precision(network.device):
        vectors = encode(
            texts, prompt=prompt, normalize_embeddings=normalize, show_progress_bar=False
        )
    if not np.isfinite(vectors).all():
        raise ValueError("The text model gave vectors that are not finite. Check its weights.")
    return vectors


def cut_lengths(network: Any, texts: list[str], prompt: str) -> list[int]:
    """For each text, the count of tokens at which the model cuts it, or 0 if it reads it all."""
    if (limit := network.max_seq_length) in (None, math.inf):
        return [0] * len(texts)
    prompted = [prompt + text for text in texts]
    with _tokenizing:
        tokens = network.tokenizer(prompted, truncation=True, max_length=limit + 1)["input_ids"]
    return [limit * (len(ids) > limit) for ids in tokens]
