"""Models as JSON values and plain arrays. docs/model-format.md describes the result."""

import math
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from nearwise.core.devices import is_lazy
from nearwise.core.registry import KINDS
from nearwise.io.model.parts import STATE, STEPS, built, class_named, kind_of, require_parts
from nearwise.use.index import Index

_MACHINE_PARAMETERS = {"device", "checkpoint_dir", "cache_dir"}
# Code is never saved, and a file should not choose where another machine writes.
_LEFT_OUT = {"Siamese": "network", "sklearn.Pipeline": "memory"}


class UnknownKindError(ValueError):
    """Its message is the name of a class, or a version of the format, that is not known here."""


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def encode(value: Any, store: Callable[[np.ndarray], str]) -> Any:
    """`store` takes a numeric array, and returns the name to find it by."""

    def each(mapping: dict[str, Any]) -> dict[str, Any]:
        return {name: encode(item, store) for name, item in mapping.items()}

    if is_lazy(value):
        value = np.asarray(value)
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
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
    if class_named(kind := kind_of(type(value))) is not type(value):
        steps = ", ".join(step.__name__ for step in STEPS.values())
        raise TypeError(
            f"A model file cannot hold a {type(value).__name__}. It holds nearwise's own models, "
            f"plain values, and scikit-learn's {steps}. Save each nearwise model by itself, or "
            "pass a class of your own to nearwise.base.register."
        )
    if isinstance(value, BaseEstimator):
        fitted = {name: item for name, item in vars(value).items() if _is_fitted_name(name)}
        output = getattr(value, "_sklearn_output_config", {}).get("transform")
        given = value.get_params(deep=False)
        left_out = given.keys() & {*_MACHINE_PARAMETERS, _LEFT_OUT.get(kind)}
        # False names no place, and turns a cache off on any machine.
        parameters = each(given | {name: None for name in left_out if given[name] is not False})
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
        case {"kind": kind} if class_named(kind) is None:
            raise UnknownKindError(kind)
        case {"kind": kind, "parameters": parameters, "fitted": fitted, "output": output}:
            if not all(map(_is_fitted_name, fitted)):
                raise ValueError("it sets attributes that are not fitted ones")
            model = built(kind, each(parameters), each(fitted))
            return model.set_output(transform=output) if output else model
        case {"kind": kind, "state": state} if kind in STATE and kind != "Index":
            require_parts(kind, STATE[kind], state)
            return KINDS[kind](**each(state))
        case {"kind": "Index", "state": state}:
            # The release that added keep_rows also began to write the contents.
            contents = "contents" if "keep_rows" in state else ""
            require_parts("Index", f"{STATE['Index']} {contents}", state)
            index = Index()
            index.__setstate__(each(state))
            return index
        case dict():
            raise ValueError(f"it has an entry with the keys {sorted(value)}")
    return value
