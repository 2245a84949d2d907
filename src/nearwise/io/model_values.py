"""Models as JSON values and plain arrays. docs/model-format.md describes the result."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from nearwise.auto.auto_metric import AutoMetric
from nearwise.auto.verdict import Verdict
from nearwise.embeddings.catalogue import EMBEDDINGS
from nearwise.engine.runners import is_lazy
from nearwise.learners.catalogue import LEARNERS
from nearwise.learners.siamese.estimator import Siamese
from nearwise.rl import BellmanBasis
from nearwise.shapes import ShapeIndex, SpectralDescriptor, SupervisedDictionary
from nearwise.tasks.affine import Affine
from nearwise.tasks.classifier import MetricClassifier
from nearwise.tasks.clustering import ConstrainedKMeans
from nearwise.tasks.index import Index
from nearwise.tasks.multi_metric import MultiMetricLMNN
from nearwise.tasks.tables.encoder import TableEncoder
from nearwise.tasks.verifier import PairVerifier

# The only classes a file can name. Saved files hold these names, so they never change.
KINDS: dict[str, Any] = {
    **LEARNERS,
    **EMBEDDINGS,
    "Affine": Affine,
    "AutoMetric": AutoMetric,
    "BellmanBasis": BellmanBasis,
    "ConstrainedKMeans": ConstrainedKMeans,
    "Index": Index,
    "MetricClassifier": MetricClassifier,
    "MultiMetricLMNN": MultiMetricLMNN,
    "PairVerifier": PairVerifier,
    "ShapeIndex": ShapeIndex,
    "Siamese": Siamese,
    "SpectralDescriptor": SpectralDescriptor,
    "SupervisedDictionary": SupervisedDictionary,
    "TableEncoder": TableEncoder,
    "Verdict": Verdict,
}


class UnknownKindError(ValueError):
    pass


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def encode(value: Any, store: Callable[[np.ndarray], str]) -> Any:
    """`store` takes a numeric array, and returns the name to find it by."""

    def each(mapping: dict[str, Any]) -> dict[str, Any]:
        return {name: encode(item, store) for name, item in mapping.items()}

    if is_lazy(value):
        value = np.asarray(value)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [encode(item, store) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value), store)}
    if isinstance(value, dict) and all(isinstance(name, str) for name in value):
        return {"dict": each(value)}
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"objects": encode(value.tolist(), store)}
        return {"array": store(value)}
    if isinstance(value, np.random.RandomState):
        return {"random_state": encode(value.get_state(legacy=False), store)}
    kind = type(value).__name__
    if KINDS.get(kind) is not type(value):
        raise TypeError(
            f"A model file holds nearwise's own models and plain values, not a {kind}. "
            "Save each nearwise model by itself."
        )
    if isinstance(value, BaseEstimator):
        fitted = {name: item for name, item in vars(value).items() if _is_fitted_name(name)}
        output = getattr(value, "_sklearn_output_config", {}).get("transform")
        parameters = each(
            value._saved_parameters()
            if hasattr(value, "_saved_parameters")
            else value.get_params(deep=False)
        )
        return {"kind": kind, "parameters": parameters, "fitted": each(fitted), "output": output}
    return {"kind": kind, "state": each(value.__getstate__())}


def decode(value: Any, fetch: Callable[[str], np.ndarray]) -> Any:
    def each(mapping: dict[str, Any]) -> dict[str, Any]:
        return {name: decode(item, fetch) for name, item in mapping.items()}

    match value:
        case list():
            return [decode(item, fetch) for item in value]
        case {"float": text}:
            return float(text)
        case {"tuple": items}:
            return tuple(decode(items, fetch))
        case {"dict": mapping}:
            return each(mapping)
        case {"objects": items}:
            return np.array(decode(items, fetch), dtype=object)
        case {"array": name}:
            return fetch(name)
        case {"random_state": state}:
            stream = np.random.RandomState()
            stream.set_state(decode(state, fetch))
            return stream
        case {"kind": kind} if kind not in KINDS:
            raise UnknownKindError(kind)
        case {"kind": kind, "parameters": parameters, "fitted": fitted, "output": output}:
            if not all(map(_is_fitted_name, fitted)):
                raise ValueError("it sets attributes that are not fitted ones")
            model = KINDS[kind](**each(parameters))
            vars(model).update(each(fitted))
            return model.set_output(transform=output) if output else model
        case {"kind": kind, "state": state} if dataclasses.is_dataclass(KINDS[kind]):
            return KINDS[kind](**each(state))
        case {"kind": "Index", "state": state}:
            index = Index()
            index.__setstate__(each(state))
            return index
        case dict():
            raise ValueError(f"it has an entry with the keys {sorted(value)}")
    return value
