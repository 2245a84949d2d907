"""A search adapter for other programs: NumPy, ONNX, FAISS or sentence-transformers."""

import copy
import json
import os
import shutil
import uuid
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from nearwise.core import extras
from nearwise.core.atomic import check_writable, remove_abandoned_drafts, replacing
from nearwise.core.notices import warn
from nearwise.encode.text.encoder import TextEncoder, network_of, prompts_of
from nearwise.jobs.search import maps
from nearwise.jobs.search.adapter import SearchAdapter, maps_of, measure_of
from nearwise.jobs.search.vectors import Measure

_LIST = "nearwise_files.json"  # It tells an earlier export from a folder of other things.


def export_adapter(adapter: SearchAdapter, path: Path, X: Any) -> list[str]:
    """Return the names of the input columns, of which a folder, which takes text, has none."""
    suffix = adapter_format(path)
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


def adapter_format(path: Path) -> str:
    """The suffix, or "" for a folder, once it is clear that an export can be written there."""
    if (suffix := path.suffix.lower()) not in ("", ".npz", ".onnx", ".faiss"):
        raise ValueError(
            f"Cannot export to {path}: choose a name that ends in .npz, .onnx or .faiss, or one "
            "with no dot for a sentence-transformers folder."
        )
    (check_writable if suffix else _check_replaceable)(path)
    if suffix in (".onnx", ".faiss"):
        extras.require(suffix[1:], "export")
    return suffix


def _warn_of_losses(adapter: SearchAdapter, path: Path, suffix: str) -> None:
    differs = (
        "so it ranks differently from the adapter, and the adapter's test scores do not apply to it"
    )
    if adapter.blend_:
        warn(
            f"{path} cannot include the blend with BM25 keyword scores, {differs}. For an adapter "
            "that has no blend, fit on the texts' vectors."
        )
    if not suffix and adapter.moves_ is not None:
        warn(
            f"{path} cannot include the learned changes to single documents' vectors, {differs}. "
            "Use it for the queries alone, and take the documents from a .npz or .faiss export."
        )
    if adapter.encoder_ is not None and adapter.encoder_.model is None:
        warn(
            f"{path} cannot include the n-gram encoder, so it takes no text. Give it the vectors "
            "that the adapter's encoder_ makes."
        )


def _arrays(adapter: SearchAdapter) -> dict[str, Any]:
    own, measure = maps_of(adapter), measure_of(adapter)
    same = np.eye(adapter.n_features_in_ + measure.n_added, dtype=np.float32)
    arrays = {
        "query_map": same if own.queries is None else own.queries,
        "document_map": same if own.documents is None else own.documents,
    }
    if own.moves is not None and own.keys is not None:
        arrays |= {"moves": own.moves, "keys": own.keys, "probes": maps.keys_of(same)}
        arrays["radius"] = np.array(maps._SAME)
    arrays = {name: np.asarray(array, np.float32) for name, array in arrays.items()}
    if measure.keeps_lengths:
        arrays["similarity"] = np.array(measure.similarity)
        arrays["scale"] = np.array(measure.scale, np.float32)
    return arrays


def _onnx(arrays: dict[str, Any], measure: Measure) -> bytes:
    onnx, (p, d) = extras.require("onnx", "export"), arrays["query_map"].shape
    helper, nodes, constants = onnx.helper, list[Any](), list[Any]()

    def constant(value: Any) -> str:
        constants.append(onnx.numpy_helper.from_array(value, f"constant{len(constants)}"))
        return constants[-1].name

    def then(operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        names = [value if isinstance(value, str) else constant(value) for value in inputs]
        output = output or f"step{len(nodes)}"
        nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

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
    queries = then("MatMul", asked, arrays["query_map"].T)
    documents = then("MatMul", rows, arrays["document_map"].T)
    if "moves" in arrays:
        keys, own = arrays["keys"], then("MatMul", rows, arrays["probes"])
        nearness = then("Sub", then("MatMul", own, keys.T), np.vecdot(keys, keys) / 2)
        nearest = then("ArgMax", nearness, axis=1, keepdims=0)
        gaps = then("ReduceL2", then("Sub", own, then("Gather", keys, nearest)), axes=[1])
        moved = then("Add", documents, then("Gather", arrays["moves"], nearest))
        documents = then("Where", then("Less", gaps, arrays["radius"]), moved, documents)
    outputs = "query_embedding", "document_embedding"
    then("LpNormalization", queries, output=outputs[0], axis=1, p=2)
    if measure.keeps_lengths:
        then("Identity", documents, output=outputs[1])
    else:
        then("LpNormalization", documents, output=outputs[1], axis=1, p=2)
    X, *ends = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n_rows", width])
        for name, width in ({"X": d - measure.n_added} | dict.fromkeys(outputs, p)).items()
    )
    return helper.make_model(
        helper.make_graph(nodes, "adapter", [X], ends, constants),
        producer_name="nearwise", ir_version=7, opset_imports=[helper.make_opsetid("", 13)],
    ).SerializeToString()  # fmt: skip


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


def _check_replaceable(path: Path) -> None:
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
    path = path.resolve()
    remove_abandoned_drafts(path.parent)
    draft, old = (path.with_name(f".{uuid.uuid4().hex}.part") for _ in range(2))
    try:
        network.save(str(draft), create_model_card=False)
        (draft / _LIST).write_text(json.dumps(_contents(draft), indent=2))
        _check_replaceable(path)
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
