"""A search adapter for other programs: NumPy, ONNX, FAISS or sentence-transformers."""

import copy
import json
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from nearwise.core import extras
from nearwise.core.atomic import drafted_folder, replace_folder, replacing
from nearwise.core.notices import warn
from nearwise.encode.text.encoder import TextEncoder, network_of, prompts_of
from nearwise.io.export import formats
from nearwise.jobs.search.adapter import SearchAdapter, maps_of, measure_of
from nearwise.jobs.search.job import UNMOVED, VECTORS_ALONE
from nearwise.jobs.search.vectors import Measure
from nearwise.use.votes import KEY_RADIUS, keys_of

_SMALL_LOSS = 0.005  # in nDCG, which is well within the interval of any verdict


def export_adapter(adapter: SearchAdapter, path: Path, X: Any) -> list[str]:
    """Return the names of the input columns, of which a folder, which takes text, has none."""
    suffix = formats.export_format(path, may_be_folder=True)
    check_is_fitted(adapter)
    encoder, arrays, measure = adapter.encoder_, _arrays(adapter), measure_of(adapter)
    if not suffix and (encoder is None or encoder.model is None):
        raise ValueError(
            "A folder for sentence-transformers needs a pretrained model, and this adapter was "
            f"fitted on {'n-grams' if encoder else 'vectors'}. Fit again and name the model "
            "with encoder=, or export to .npz, .onnx or .faiss."
        )
    if not suffix and measure.n_added:
        raise ValueError(
            "This adapter's model declares Euclidean distance, so its scores need each document's "
            "squared length, which a sentence-transformers folder cannot compute. Export to .npz, "
            ".onnx or .faiss."
        )
    if suffix == ".faiss" and X is None:
        raise ValueError(
            "An adapter's FAISS index holds the documents, so pass them to the export."
        )
    _warn_of_losses(adapter, path, suffix)
    if X is not None and suffix in (".npz", ".faiss"):
        arrays["documents"] = np.asarray(adapter.transform_documents(X))
    elif X is not None:
        warn(f"{path} maps documents but holds none, so those that were given are not used.")
    if not suffix:
        assert encoder is not None
        _write_folder(path, encoder, arrays["query_map"], arrays["document_map"] / measure.scale)
        return []
    with replacing(path) as file:
        if suffix == ".npz":
            np.savez(file, **arrays)
        else:
            file.write((_onnx if suffix == ".onnx" else _faiss)(arrays, measure))
    return [f"x{column}" for column in range(adapter.n_features_in_)]


def export_score(adapter: SearchAdapter, suffix: str) -> float | None:
    """That of this format on the verdict's held-out queries, if the fit measured it."""
    forms = (adapter.verdict_ and adapter.verdict_.forms) or {}
    return forms.get(UNMOVED if not suffix and UNMOVED in forms else VECTORS_ALONE)


def _warn_of_losses(adapter: SearchAdapter, path: Path, suffix: str) -> None:
    lacks = {
        "the blend with BM25 keyword scores": bool(adapter.blend_),
        "the votes of past queries": bool(adapter.vote_weight_ and adapter.votes_),
        "the learned changes to single documents' vectors": not suffix
        and adapter.moves_ is not None,
    }
    lacking = " or ".join(part for part, is_lacking in lacks.items() if is_lacking)
    verdict, score = adapter.verdict_, export_score(adapter, suffix)
    mend = "To deploy the whole score, use the adapter's hybrid_queries and hybrid_documents."
    if verdict is None or score is None:
        if lacking:
            warn(
                f"{path} cannot include {lacking}, so it ranks differently from the adapter. {mend}"
            )
    elif score < verdict.score - _SMALL_LOSS:
        warn(
            f"{path} cannot include {lacking or 'passages'}, so its {verdict.measure} on the "
            f"held-out queries is {score:.2%}, where the adapter's is {verdict.score:.2%}. {mend}"
        )
    if adapter.encoder_ is not None and adapter.encoder_.model is None:
        warn(
            f"{path} cannot include the n-gram encoder, so it takes no text. Give it the vectors "
            "that the adapter's encoder_ makes."
        )


def _arrays(adapter: SearchAdapter) -> dict[str, Any]:
    learned, measure = maps_of(adapter), measure_of(adapter)
    same = np.eye(adapter.n_features_in_ + measure.n_added, dtype=np.float32)
    arrays = {
        "query_map": same if learned.queries is None else learned.queries,
        "document_map": same if learned.documents is None else learned.documents,
    }
    if learned.moves is not None and learned.keys is not None:
        arrays |= {"moves": learned.moves, "keys": learned.keys, "probes": keys_of(same)}
        arrays["radius"] = np.array(KEY_RADIUS)
    arrays = {name: np.asarray(array, np.float32) for name, array in arrays.items()}
    if measure.keeps_lengths:
        arrays["similarity"] = np.array(measure.similarity)
        arrays["scale"] = np.array(measure.scale, np.float32)
    return arrays


def _onnx(arrays: dict[str, Any], measure: Measure) -> bytes:
    p, d = arrays["query_map"].shape
    graph = formats.OnnxGraph(d - measure.n_added)
    then = graph.then
    if measure.keeps_lengths:
        asked = rows = then("Div", "X", arrays["scale"])
    else:
        asked = rows = then("LpNormalization", "X", axis=1, p=2)
    if measure.n_added:
        zero, one, half = (np.array(value, np.float32) for value in (0, 1, -0.5))
        squares = then("ReduceSumSquare", rows, axes=[1])
        last = then("Mul", then("Where", then("Greater", squares, zero), squares, one), half)
        asked = then("Pad", rows, np.array([0, 0, 0, 1], np.int64), one)
        rows = then("Concat", rows, last, axis=1)
    then("LpNormalization", then("MatMul", asked, arrays["query_map"].T), axis=1, p=2)
    graph.output("query_embedding", p)
    documents = then("MatMul", rows, arrays["document_map"].T)
    if "moves" in arrays:
        keys, probed = arrays["keys"], then("MatMul", rows, arrays["probes"])
        nearness = then("Sub", then("MatMul", probed, keys.T), np.vecdot(keys, keys) / 2)
        nearest = then("ArgMax", nearness, axis=1, keepdims=0)
        gaps = then("ReduceL2", then("Sub", probed, then("Gather", keys, nearest)), axes=[1])
        moved = then("Add", documents, then("Gather", arrays["moves"], nearest))
        documents = then("Where", then("Less", gaps, arrays["radius"]), moved, documents)
    if not measure.keeps_lengths:
        then("LpNormalization", documents, axis=1, p=2)
    graph.output("document_embedding", p)
    return graph.serialized("adapter")


def _faiss(arrays: dict[str, Any], measure: Measure) -> Any:
    faiss, (p, d) = extras.require("faiss", "export"), arrays["query_map"].shape
    matrix, bias = np.hsplit(arrays["query_map"], [d - measure.n_added])
    product = faiss.LinearTransform(matrix.shape[1], p, bool(bias.size))
    store = faiss.IndexFlatIP(p)
    faiss.copy_array_to_vector(matrix.ravel() / measure.scale, product.A)
    faiss.copy_array_to_vector(bias.ravel(), product.b)
    product.is_trained = True
    store.add(arrays["documents"])
    index = faiss.IndexPreTransform(faiss.NormalizationTransform(p), store)
    index.prepend_transform(product)
    return faiss.serialize_index(index).data


def _write_folder(
    path: Path, encoder: TextEncoder, queries: np.ndarray, documents: np.ndarray
) -> None:
    if path.resolve() == Path(encoder.model or "").expanduser().resolve():
        raise ValueError(f"{path} is the adapter's own text model. Choose another name.")
    network = copy.deepcopy(network_of(encoder)).to("cpu").float()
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
    network.prompts = dict(zip(["query", "document"], prompts_of(encoder), strict=True))
    network.default_prompt_name = "document" if network.prompts["document"] else None
    network.similarity_fn_name = encoder.similarity_
    with drafted_folder(path) as draft:
        network.save(str(draft), create_model_card=False)
        (draft / formats.LIST_OF_FILES).write_text(json.dumps(formats.contents(draft), indent=2))
        formats.check_replaceable(path.resolve())
        replace_folder(draft, path)
