"""One revision of a sentence-transformers model, and what it makes of texts."""

import math
import re
import threading
from functools import lru_cache
from typing import Any

import numpy as np

from nearwise import extras
from nearwise.tasks.pretrained.hub import Hub

HUB = Hub("text model", "text", "SentenceTransformer", "sentence-transformers/")
# Each call sets the truncation of a tokenizer, which all threads share.
_tokenizing = threading.Lock()
# Their cards ask for prompts, which their configurations do not declare.
_E5 = re.compile(r"intfloat/(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?")


@lru_cache(maxsize=2)
def load(model: str, revision: str, device: str) -> Any:
    """Encoders share the network through this cache, so that copying one copies no weights."""
    folder = HUB.folder(model, revision)
    library = extras.require("sentence_transformers", "text")
    try:
        return library.SentenceTransformer(
            str(folder), device=device, trust_remote_code=False, local_files_only=True
        )
    except Exception as error:  # Damage can surface from any parser, as any exception.
        raise HUB.failed_load(model, error) from error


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
    with _tokenizing:
        vectors = encode(texts, prompt=prompt, normalize_embeddings=True, show_progress_bar=False)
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
