"""The only classes of scikit-learn that a model file may name."""

from inspect import signature
from typing import Any

from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    RobustScaler,
    StandardScaler,
)

from nearwise.core.registry import KINDS, name_of

_SCALERS = StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler, Normalizer
STEPS = {f"sklearn.{kind.__name__}": kind for kind in (*_SCALERS, SimpleImputer, Pipeline)}
"""Saved files hold these names, so they never change."""


def kind_of(kind: type) -> str:
    return f"sklearn.{kind.__name__}" if kind in STEPS.values() else name_of(kind)


def class_named(name: str) -> Any:
    return STEPS.get(name) or KINDS[name]


def built(name: str, parameters: dict[str, Any], fitted: dict[str, Any]) -> Any:
    kind = class_named(name)
    if name in STEPS:
        # An option of a newer scikit-learn does no harm while it is switched off.
        known = signature(kind).parameters
        parameters = {key: value for key, value in parameters.items() if key in known or value}
    if kind is Pipeline:
        parameters["memory"] = None  # Its cache is made of pickles.
    if parameters.get("cache_dir", False) is not False:
        parameters["cache_dir"] = None  # A file must not choose where this machine writes.
    model = kind(**parameters)
    vars(model).update(fitted)
    if kind is SimpleImputer and "statistics_" in fitted:
        model._fit_dtype = model._fill_dtype = model.statistics_.dtype
    return model
