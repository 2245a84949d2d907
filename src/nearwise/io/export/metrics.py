"""A linear metric for other programs: NumPy arrays, an ONNX graph or a FAISS index."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from nearwise.core import extras
from nearwise.core.atomic import replacing
from nearwise.core.hints import Estimator, FilePath, TableLike
from nearwise.core.notices import warn
from nearwise.core.rows import Rows, densified
from nearwise.io.export.adapters import export_adapter
from nearwise.io.export.formats import OnnxGraph, export_format
from nearwise.io.export.linear_map import LinearMap, blurred_column, input_rows, linear_map
from nearwise.jobs.search.adapter import SearchAdapter
from nearwise.learn.affine import Affine
from nearwise.learn.geometry.columns import unit_rows
from nearwise.use.index import Index

# A search of all rows for the k nearest to some of them, which are given by number.
_Search = Callable[[np.ndarray, int], np.ndarray]
# A quick check that still counts a thousand neighbours. A row's own nearest is itself.
_QUERIES, _NEIGHBOURS = 200, 6
# Rounding may swap a few near ties, but an export that misses most neighbours is another metric.
_GOOD_RECALL, _LEAST_RECALL = 0.98, 0.5


def export(model: Estimator, path: FilePath, X: TableLike | None = None) -> list[str]:
    """Write a linear metric or a `SearchAdapter` for programs that do not use nearwise.

    The suffix of `path` chooses the format. Each format includes the model's centring, and any
    scaling of rows to length 1. ONNX and FAISS need ``nearwise[export]``.

    Parameters
    ----------
    model : fitted estimator
        A linear metric or a `SearchAdapter`. It may also be a pipeline of linear metrics and
        scikit-learn's scalers, which may start with a `TableEncoder`.
    path : str or path
        The file to write, whose name ends in ".npz", ".onnx" or ".faiss". For a `SearchAdapter`
        with a pretrained encoder, a name with no suffix is a folder for sentence-transformers.
    X : array-like, data frame, list of str or None
        For FAISS, the rows to put in the index. ONNX and FAISS hold float32, so a metric is also
        centred on these rows, and checked to find their true neighbours. A metric's ".npz" takes
        no rows. For a `SearchAdapter`, these are the documents.

    Returns
    -------
    list of str
        The names of the input columns, in the order in which the export takes them. For a table
        with dates or categories, these are the columns as a `TableEncoder` encodes them.

    Raises
    ------
    ValueError
        If the model is not linear, or if float32 finds under half of the true neighbours of `X`.

    Warns
    -----
    UserWarning
        If float32 finds under 98% of those neighbours, or if the format cannot hold a part of an
        adapter, such as its keyword score.

    See Also
    --------
    save : Write any model for nearwise itself.

    Notes
    -----
    For a metric, the formats hold the following.

    - ".npz" holds NumPy arrays. A row x maps to ``matrix @ (x - centre)``. It is scaled to length
      1 before that if ``normalize_input``, and after that if ``normalize_output``. ``columns``
      names the inputs, ``used`` marks those that count, and for a table ``fill`` gives the values
      of empty cells. If the table had wild values, x is first clipped to ``low`` and ``high``.
    - ".onnx" holds a graph from the input "X" to the output "embedding".
    - ".faiss" holds an exact index with the map inside, which returns squared distances.

    For a `SearchAdapter`, ".npz" holds a ``query_map`` and a ``document_map``, ".onnx" has the
    outputs "query_embedding" and "document_embedding", and ".faiss" holds an inner-product index
    of the documents that takes the queries' original embeddings.

    Examples
    --------
    >>> import numpy as np, tempfile
    >>> from nearwise import PCA, export
    >>> X = np.array([[0, 0], [1, 3], [9, 1]])
    >>> pca = PCA(n_components=1).fit(X)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     export(pca, f"{folder}/metric.npz")
    ...     with np.load(f"{folder}/metric.npz") as arrays:
    ...         mapped = (X - arrays["centre"]) @ arrays["matrix"].T
    ['x0', 'x1']
    >>> np.allclose(mapped, pca.transform(X))
    True
    """
    if isinstance(model, SearchAdapter):
        return export_adapter(model, Path(path), X)
    suffix = export_format(path := Path(path))
    if X is not None and suffix == ".npz":
        raise ValueError(
            "A .npz export needs no rows, since it holds only the map, at full precision. Leave "
            "them out."
        )
    linear = linear_map(model)
    if suffix == ".npz":
        with replacing(path) as file:
            np.savez(file, **_arrays(linear))
        return linear.columns
    rows = None if X is None else input_rows(model, X)
    if rows is not None:
        linear = replace(linear, affine=_centred(linear.affine, rows))
    if suffix == ".onnx":
        content, recall = _onnx(linear), 1.0 if rows is None else _onnx_recall(linear.affine, rows)
    else:
        content, recall = _faiss(linear, rows)
    if suffix == ".faiss" and linear.limits is not None:
        warn(
            "The model pulls in wild values, which a FAISS index cannot do. Clip each query to "
            "the arrays 'low' and 'high' of a .npz export."
        )
    if rows is None and (name := blurred_column(model, linear)):
        warn(
            f"Column {name!r} is so far from zero that float32 may lose its differences. Give the "
            "export some rows, and it will check their neighbours."
        )
    if recall < _GOOD_RECALL:
        loss = (
            f"In float32, {path} finds only {recall:.0%} of these rows' true neighbours: their "
            "values are too large beside their differences. Subtract a typical value from such "
            "columns before the fit, or export to .npz."
        )
        if recall < _LEAST_RECALL:
            raise ValueError(f"{loss} Nothing was written.")
        warn(loss)
    with replacing(path) as file:
        file.write(content)
    return linear.columns


def _arrays(linear: LinearMap) -> dict[str, Any]:
    affine = linear.affine
    if affine.normalize_input and not linear.used.all():
        warn(
            "This metric scales each row to length 1 without its unused columns. Set those to 0 "
            "first: the array 'used' marks the others."
        )
    wide = replace(
        affine, centre=linear.widened(affine.centre), matrix=linear.widened(affine.matrix)
    )
    fill = {} if linear.fill is None else {"fill": linear.widened(linear.fill)}
    if linear.limits is not None:
        limits = np.where(linear.used, linear.widened(linear.limits), [[-np.inf], [np.inf]])
        fill |= {"low": limits[0], "high": limits[1]}
    return {**vars(wide), "columns": linear.columns, "used": linear.used, **fill}


def _centred(affine: Affine, rows: Rows) -> Affine:
    """The same distances around another origin, which leaves float32's digits for differences."""
    if affine.normalize_output:  # Angles depend on the origin.
        return affine
    sample = rows[:: 1 + rows.shape[0] * rows.shape[1] // (1 << 22)]
    sample = densified(unit_rows(sample) if affine.normalize_input else sample)
    return replace(affine, centre=np.median(sample, axis=0).astype(float))


def _for_float32(affine: Affine) -> Affine:
    if not 1e-30 < np.abs(affine.matrix).max() < 1e30 or np.abs(affine.centre).max() > 1e30:
        raise ValueError(
            "This format holds float32, and the metric's weights are too large or too small for "
            "that. Export to .npz."
        )
    return replace(
        affine, centre=affine.centre.astype(np.float32), matrix=affine.matrix.astype(np.float32)
    )


def _single(rows: Rows) -> Rows:
    if abs(rows).max() > np.finfo(np.float32).max:
        raise ValueError(
            "This format holds float32, and these rows are too large for that. Export to .npz."
        )
    return rows.astype(np.float32)


def _recall(affine: Affine, rows: Rows, search: _Search) -> float:
    """The share of the rows found that are, in float64, as near as the true neighbours."""
    E, k = affine.apply(rows), min(_NEIGHBOURS, rows.shape[0])
    asked = np.random.default_rng(0).permutation(len(E))[:_QUERIES]
    radii = Index().add(E).search(E[asked], k)[0][:, -1:]
    found = search(asked, k)
    distances = np.linalg.norm(E[found] - E[asked, None], axis=2)
    # Ties may fall either way, and equal rows may differ by rounding.
    is_near = distances <= 1.001 * radii + 1e-12 * np.abs(E[asked]).max(axis=1, keepdims=True)
    return float(np.mean(is_near & (found >= 0)))


def _onnx_recall(affine: Affine, rows: Rows) -> float:
    E = _for_float32(affine).apply(_single(rows)).astype(np.float32)
    return _recall(affine, rows, lambda asked, k: Index().add(E).search(E[asked], k)[1])


def _onnx(linear: LinearMap) -> bytes:
    affine, graph, rows = _for_float32(linear.affine), OnnxGraph(len(linear.columns)), "X"
    then = graph.then
    if not linear.used.all():
        rows = then("Gather", rows, np.flatnonzero(linear.used), axis=1)
    if linear.fill is not None:
        rows = then("Where", then("IsNaN", rows), linear.fill.astype(np.float32), rows)
    if linear.limits is not None:
        low, high = linear.limits.astype(np.float32)
        rows = then("Min", then("Max", rows, low), high)
    if affine.normalize_input:
        rows = then("LpNormalization", rows, axis=1, p=2)
    rows = then("MatMul", then("Sub", rows, affine.centre), affine.matrix.T)
    if affine.normalize_output:
        then("LpNormalization", rows, axis=1, p=2)
    graph.output("embedding", len(affine.matrix))
    return graph.serialized("metric", columns=json.dumps(linear.columns))


def _faiss(linear: LinearMap, rows: Rows | None) -> tuple[Any, float]:
    """The file's content, and its recall on any rows."""
    faiss, affine = extras.require("faiss", "export"), linear.affine
    if rows is None:
        is_centred = affine.normalize_input or affine.normalize_output or affine.centre.any()
        return faiss.serialize_index(_empty_index(linear, subtracts=not is_centred)).data, 1.0

    def taken(which: Any) -> np.ndarray:
        return linear.widened(_single(densified(rows[which])))

    for subtracts in False, True:
        index = _empty_index(linear, subtracts=subtracts)
        for block in gen_batches(rows.shape[0], 1 + (1 << 22) // index.d):
            index.add(taken(block))
        recall = _recall(affine, rows, partial(_search_in_bulk, index, taken))
        if recall >= _GOOD_RECALL:
            break
    return faiss.serialize_index(index).data, recall


def _search_in_bulk(
    index: Any, taken: Callable[[np.ndarray], np.ndarray], asked: np.ndarray, k: int
) -> np.ndarray:
    """Search as FAISS does for many queries, by matrix products, which is its least exact way."""
    faiss = extras.require("faiss", "export")
    flat, queries = faiss.downcast_index(index.index), taken(asked)
    if not isinstance(flat, faiss.IndexFlat):
        return index.search(queries, k)[1]
    for step in range(index.chain.size()):
        queries = index.chain.at(step).apply(queries)
    stored = faiss.rev_swig_ptr(flat.get_xb(), flat.ntotal * flat.d).reshape(-1, flat.d)
    return np.array(
        [
            np.argpartition(squares, k - 1)[:k]
            for part in np.array_split(queries, 1 + len(queries) * len(stored) // (1 << 24))
            for squares in faiss.pairwise_distances(part, stored)
        ]
    )


def _empty_index(linear: LinearMap, *, subtracts: bool) -> Any:
    """A flat index expands each square into products, which cancel far from the origin.

    One that `subtracts` is an inverted file of one list: slower, and as exact as float32 allows.
    """
    faiss, affine = extras.require("faiss", "export"), _for_float32(linear.affine)
    p, d = affine.matrix.shape
    centring, product = faiss.CenteringTransform(d), faiss.LinearTransform(d, p, False)
    faiss.copy_array_to_vector(affine.centre, centring.mean)
    faiss.copy_array_to_vector(affine.matrix.ravel(), product.A)
    centring.is_trained = product.is_trained = True
    steps = [centring, product]
    if affine.normalize_input:
        steps.insert(0, faiss.NormalizationTransform(d))
    if affine.normalize_output:
        steps.append(faiss.NormalizationTransform(p))
    if not linear.used.all():
        used = np.flatnonzero(linear.used).astype(np.int32)
        steps.insert(0, faiss.RemapDimensionsTransform(len(linear.used), d, faiss.swig_ptr(used)))
    store = faiss.IndexFlatL2(p)
    if subtracts:
        store.add(np.zeros((1, p), np.float32))
        store = faiss.IndexIVFFlat(store, p, 1)
    index = faiss.IndexPreTransform(store)
    for step in reversed(steps):
        index.prepend_transform(step)
    return index
