"""The classes that a model file may name, and the parts that a saved model cannot work without.

Only what every release has written, or a migration adds, is a needed part. Otherwise old files
would stop opening.
"""

from collections.abc import Iterable
from inspect import signature
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    RobustScaler,
    StandardScaler,
)

from nearwise.core.registry import CUSTOM, KINDS, name_of
from nearwise.encode.steps import steps_of
from nearwise.learn.base import LinearMetric
from nearwise.use.index import Index

_SCALERS = StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler, Normalizer
STEPS = {f"sklearn.{kind.__name__}": kind for kind in (*_SCALERS, SimpleImputer, Pipeline)}
"""Saved files hold these names, so they never change."""
_GRAPH = "embedding_ rows_ distinct_ n_neighbors_ eigenvalues_"
_STREAM = "basis_ iterate_ levels_ n_seen_ opening_ scale_ snapshots_"
_PREDICTOR = (
    "encoder_ gap_columns_ space_ smoother_ rows_ places_ row_shares_ checksums_ reach_ range_ "
    "stranger_limits_ method_ race_ verdict_ held_out_ n_rows_ seen_ trees_ tree_share_ "
    "inferred_"
)
# Besides n_features_in_, and the components_ of a linear metric.
_FITTED = {
    "AutoClassifier": f"{_PREDICTOR} calibration_ class_shares_ classes_ doubts_",
    "AutoMetric": "encoder_ map_ learner_ class_names_ task_ method_ plan_ race_ verdict_ n_rows_",
    "AutoRegressor": f"{_PREDICTOR} errors_ mean_ spread_ possible_ intervals_",
    "BellmanBasis": "coef_ partitions_",
    "BentRFM": "bends_ learner_",
    "ClassicalMDS": "embedding_ eigenvalues_ mean_ projection_",
    "ConstrainedKMeans": "cluster_centers_ labels_ learner_",
    "CosineNCA": "mean_",
    "GBLMNN": "centre_ columns_ linear_ linear_weight_ spread_ trees_",
    "Isomap": f"{_GRAPH} geodesics_ landmarks_ offset_ projection_",
    "Kernelized": "centre_ gamma_ landmarks_ learner_ offset_ projection_ scale_",
    "LEGO": f"{_STREAM} bounds_",
    "LaplacianEigenmaps": f"{_GRAPH} edges_ weights_",
    "MDS": "embedding_ landmarks_ landmark_rows_",
    "MLKR": "embedding_ targets_",
    "MVU": _GRAPH,
    "Matcher": "answers_ candidate_recall_ columns_ counts_ distance_ dropped_ method_ race_ "
    "sizes_ threshold_ verdict_ false_match_share_ blocking_ placeholders_ seen_ issued_ "
    "across_sources_",
    "MetricClassifier": "classes_ index_ labels_ learner_ margins_",
    "MultiMetricLMNN": "classes_ components_ embedding_ labels_",
    "OASIS": "basis_ matrix_ n_seen_",
    "PCA": "mean_",
    "POLA": f"{_STREAM} threshold_",
    "PairVerifier": "learner_ threshold_",
    "RFM": "task_",
    "SearchAdapter": "query_map_ document_map_ moves_ move_keys_ blend_ encoder_ quiet_directions_ "
    "method_ race_ scale_ verdict_ unseen_verdict_ map_share_ keywords_ votes_ vote_weight_ "
    "handicap_ passage_length_",
    "Siamese": "loss_ mean_ n_components_ own_network_ scale_ shape_ weights_",
    "TableEncoder": "columns_ dropped_ dropped_kinds_ leaks_",
    "WCCN": "mean_",
    "sklearn.MaxAbsScaler": "scale_",
    "sklearn.MinMaxScaler": "min_ scale_",
    "sklearn.RobustScaler": "center_ scale_",
    "sklearn.SimpleImputer": "statistics_ indicator_",
    "sklearn.StandardScaler": "mean_ scale_",
}
_WITHOUT_COLUMNS = {
    "ImageEncoder": "revision_",
    "ShapeIndex": "descriptor_ index_",
    "SpectralDescriptor": "area_",
    "SupervisedDictionary": "atoms_ descriptor_ mean_ spread_",
    "TextEncoder": "ngrams_ revision_ similarity_ feature_prompt_ pins_template_",
    "sklearn.Normalizer": "",
    "sklearn.Pipeline": "",
}
_GROUPED = {
    "bends_": "numbers categories hashed keys means knots effects",
    "smoother_": "rows weights residuals coefficients whitener penalty width prior gain labels",
    "possible_": "low high are_whole",
    "intervals_": "shape drift",
    "space_": "plain bends knots matrix",
}
_COLUMNS = {"category": "values", "text": "encoder centre axes n_columns spread"}
_NGRAMS = "terms idf rare_idf projected axes hashed_axes rest_weight"
_TREES = "binning columns cuts start values bins weights rate"
_MATCH_DISTANCE = "evidence prior ranking weights vocabulary prior_falls"
STATE = {
    "Affine": "centre matrix normalize_input normalize_output",
    "Index": "metric n_jobs parts",
    "Keywords": "code stop_words n_texts usual_length terms holders",
    "MatchVerdict": "outcome measure baseline score interval plain_metric n_held_out learned plain",
    "Verdict": "outcome measure baseline score interval plain_metric n_held_out",
    "Votes": "matrix queries names keys starts slots grades",
}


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


def require_parts(owner: str, wanted: str, found: Iterable[str]) -> None:
    if missing := sorted(set(wanted.split()) - set(found)):
        raise ValueError(f"its {owner} lacks {', '.join(missing)}")


def check_whole(model: Any) -> None:
    """Check a model that should be fitted, and those that it is made of."""
    if isinstance(model, Index):
        check_whole(model.metric)
    if not isinstance(model, BaseEstimator):
        return
    if class_named(kind := kind_of(type(model))) is not type(model):
        return  # It cannot be saved, and the error for that says more.
    if not kind.startswith(CUSTOM):
        require_parts(kind, _needed(kind, model), vars(model))
    elif isinstance(model, LinearMetric):
        require_parts(kind.removeprefix(CUSTOM), "components_", vars(model))
    if kind == "TableEncoder":
        for name, part in model.columns_.items():
            wanted = _COLUMNS.get(part.get("kind"), "fill mean spread")
            require_parts(f"column {name!r}", f"kind {wanted}", part)
            check_whole(part.get("encoder"))
    for name, wanted in _GROUPED.items():
        if name in _FITTED.get(kind, "").split() and vars(model)[name] is not None:
            require_parts(name, wanted, vars(model)[name])
    if kind in ("AutoClassifier", "AutoRegressor") and model.trees_ is not None:
        require_parts("trees", _TREES, model.trees_)
    if kind == "TextEncoder" and model.revision_ is None:
        require_parts("n-gram model", _NGRAMS, model.ngrams_ or ())
    if kind == "Matcher":
        require_parts("distance", _MATCH_DISTANCE, model.distance_)
        require_parts("record of counts", "records sizes", model.counts_)
        require_parts("record of answers", "keys same are_labels by_table", model.answers_)
        for part in model.columns_:
            require_parts("column", "left right kind date_orders", part)
    if isinstance(model, Pipeline):
        inner = steps_of(model)
        if not inner or not all(hasattr(step, "fit") for step in inner):
            raise ValueError("its pipeline lacks a step")
    elif kind.startswith(CUSTOM):
        inner = []  # A user's class may keep an unfitted estimator anywhere.
    else:
        inner = [part for name, part in vars(model).items() if name.endswith("_")]
    for part in inner:
        check_whole(part)


def _needed(kind: str, model: Any) -> str:
    if kind in _WITHOUT_COLUMNS:
        return _WITHOUT_COLUMNS[kind]
    fitted = vars(model)
    depending = {
        "components_": isinstance(model, LinearMetric),
        "feature_names_in_": kind == "TableEncoder"
        and not all(map(str.isdecimal, fitted.get("columns_", ()))),
        "offset_": kind == "ClassicalMDS" and fitted.get("mean_") is None,
        "margin_": kind == "MetricClassifier" and fitted.get("margins_") is not None,
    }
    names = [name for name, is_needed in depending.items() if is_needed]
    return " ".join(["n_features_in_", _FITTED.get(kind, ""), *names])
