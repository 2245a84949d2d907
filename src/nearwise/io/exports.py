"""A linear metric for other programs: NumPy arrays, an ONNX graph or a FAISS index."""

import json
import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from nearwise import extras
from nearwise.atomic import replacing
from nearwise.auto.auto_metric import AutoMetric, encoder_of
from nearwise.runtime.memory import require_memory
from nearwise.tasks.affine import Affine, affine_of
from nearwise.validation.rows import check_rows, densified


def export(model: Any, path: str | os.PathLike[str], X: ArrayLike | None = None) -> list[str]:
    """Write a fitted linear metric in the format that the suffix of `path` names.

    Each carries the centring and any scaling to length 1; docs/using.md describes them.

    Parameters
    ----------
    path : ends in ".npz", ".onnx" or ".faiss"
    X : rows, optional
        For FAISS, the rows to put in the index.

    Returns
    -------
    The names of the input columns, in the order that the export takes them. For a model fitted
    on a table, these are the encoded columns.
    """
    path, suffix = Path(path), Path(path).suffix.lower()
    if suffix not in (".npz", ".onnx", ".faiss"):
        raise ValueError(
            f"Cannot export to {path}: choose a name that ends in .npz, .onnx or .faiss."
        )
    if X is not None and suffix != ".faiss":
        raise ValueError("Only a .faiss export holds rows.")
    affine, encoder = _affine(model), encoder_of(model)
    names = getattr(model, "feature_names_in_", [f"x{i}" for i in range(len(affine.centre))])
    names = list(map(str, names if encoder is None else encoder.get_feature_names_out()))
    fill = None
    if encoder is not None:
        fill = np.array([part.get("fill", 0.0) for part in encoder.columns_.values()])[
            encoder._sources()
        ]
    with replacing(path) as file:
        if suffix == ".npz":
            np.savez(
                file, **vars(affine), columns=names, **({} if fill is None else {"fill": fill})
            )
        elif suffix == ".onnx":
            _write_onnx(_for_float32(affine), names, fill, file)
        else:
            encode = (
                model._encoded
                if isinstance(model, AutoMetric)
                else partial(check_rows, estimator=model)
            )
            rows = None if X is None else encode(X)
            _write_faiss(_for_float32(affine), rows, file)
    return names


def _affine(model: Any) -> Affine:
    check_is_fitted(model)
    learner = model.learner_ if isinstance(model, AutoMetric) else model
    before = model.map_ if isinstance(model, AutoMetric) else None
    affine = before if learner is None else affine_of(learner, before)
    if affine is None:
        raise ValueError(
            f"Only a linear metric can be exported, and {type(learner).__name__} is not one."
        )
    if affine.matrix.ndim == 1:
        d = len(affine.matrix)
        require_memory(24 * d * d, f"A {d} x {d} matrix", "Fit again with n_components.")
        return replace(affine, matrix=np.diag(affine.matrix))
    return affine


def _for_float32(affine: Affine) -> Affine:
    if not 1e-30 < np.abs(affine.matrix).max() < 1e30 or np.abs(affine.centre).max() > 1e30:
        raise ValueError("This format holds float32, which the metric's units overflow. Use .npz.")
    return replace(
        affine, centre=affine.centre.astype(np.float32), matrix=affine.matrix.astype(np.float32)
    )


def _write_onnx(affine: Affine, names: list[str], fill: np.ndarray | None, file: BinaryIO) -> None:
    onnx = extras.require("onnx", "export")
    nodes: list[Any] = []
    helper, constants = onnx.helper, {"centre": affine.centre, "matrix": affine.matrix.T}

    def then(operator: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"step{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    rows = "X"
    if fill is not None:
        constants["fill"] = fill.astype(np.float32)
        rows = then("Where", then("IsNaN", rows), "fill", rows)
    if affine.normalize_input:
        rows = then("LpNormalization", rows, axis=1, p=2)
    rows = then("MatMul", then("Sub", rows, "centre"), "matrix")
    if affine.normalize_output:
        then("LpNormalization", rows, axis=1, p=2)
    nodes[-1].output[0] = "embedding"
    ends = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n_rows", width])]
        for name, width in zip(("X", "embedding"), affine.matrix.shape[::-1], strict=True)
    )
    tensors = [onnx.numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "metric", *ends, tensors)
    # Old versions, so that old runtimes read it.
    proto = helper.make_model(
        graph, producer_name="nearwise", ir_version=7, opset_imports=[helper.make_opsetid("", 13)]
    )
    helper.set_model_props(proto, {"columns": json.dumps(names)})
    file.write(proto.SerializeToString())


def _write_faiss(affine: Affine, rows: Any, file: BinaryIO) -> None:
    faiss = extras.require("faiss", "export")
    p, d = affine.matrix.shape
    centring, linear = faiss.CenteringTransform(d), faiss.LinearTransform(d, p, False)
    faiss.copy_array_to_vector(affine.centre, centring.mean)
    faiss.copy_array_to_vector(affine.matrix.ravel(), linear.A)
    centring.is_trained = linear.is_trained = True
    steps = [faiss.NormalizationTransform(d)] * affine.normalize_input + [centring, linear]
    steps += [faiss.NormalizationTransform(p)] * affine.normalize_output
    index = faiss.IndexPreTransform(faiss.IndexFlatL2(p))
    for step in reversed(steps):
        index.prepend_transform(step)
    for block in () if rows is None else gen_batches(rows.shape[0], 1 + (1 << 22) // d):
        index.add(np.ascontiguousarray(densified(rows[block]), np.float32))
    file.write(faiss.serialize_index(index).data)
