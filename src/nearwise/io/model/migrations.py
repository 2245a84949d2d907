"""The manifests of earlier format versions, rewritten as this version would have saved them."""

from typing import Any

FORMAT_VERSION = 2  # It rises whenever the last release could not read what is saved.


def migrated(value: Any, version: int) -> Any:
    """`value` is the model of a manifest, or any part of it."""
    if version == FORMAT_VERSION or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [migrated(item, version) for item in value]
    value = {key: migrated(item, version) for key, item in value.items()}
    if value.get("kind") in ("AutoClassifier", "AutoRegressor") and "fitted" in value:
        _predictor_from_1(value["fitted"], value["kind"])
    if value.get("kind") == "SearchAdapter" and value.get("fitted"):
        _adapter_from_1(value["fitted"])
    if value.get("kind") == "TableEncoder" and "fitted" in value:
        _table_encoder_from_1(value["fitted"])
    if value.get("kind") == "Matcher" and "fitted" in value:
        _matcher_from_1(value["fitted"])
    if value.get("kind") == "TextEncoder" and value.get("fitted"):
        _text_encoder_from_1(value["fitted"])
    return value


def _predictor_from_1(fitted: dict[str, Any], kind: str) -> None:
    """Version 1 had no trees or limits, and its intervals were even on both sides."""
    fitted.setdefault("seen_", None)
    fitted.update(trees_=None, tree_share_=0.0, inferred_=[])
    if "smoother_" in fitted:
        fitted["smoother_"]["dict"]["labels"] = None
    if kind == "AutoClassifier":
        fitted["doubts_"] = None
    else:
        unlimited = {"low": {"float": "-inf"}, "high": {"float": "inf"}, "are_whole": False}
        fitted.update(intervals_=None, possible_={"dict": unlimited})


def _text_encoder_from_1(fitted: dict[str, Any]) -> None:
    """Version 1 ignored these parts of a model, and its saved vectors must still be matched."""
    fitted.update(similarity_="cosine", feature_prompt_=None, pins_template_=False)
    if fitted.get("ngrams_"):
        fitted["ngrams_"]["dict"]["rest_weight"] = 0.3


def _adapter_from_1(fitted: dict[str, Any]) -> None:
    """Version 1 had no votes or passages, and weighed words by the texts that were searched."""
    fitted.update(scale_=1.0, votes_=None, vote_weight_=0.0, handicap_=0.0, passage_length_=None)
    words = dict.fromkeys(["code", "n_texts", "usual_length", "terms", "holders"])
    keywords = {"kind": "Keywords", "state": words | {"stop_words": {"tuple": []}}}
    fitted["keywords_"] = keywords if fitted.get("blend_") else None
    fitted["map_share_"] = 1.0


def _matcher_from_1(fitted: dict[str, Any]) -> None:
    """Version 1 counted every row as a record, and had no rules, keys or estimate of errors."""
    fitted.setdefault("false_match_share_", None)
    n_rows = sum(fitted.get("sizes_", ()))
    fitted["across_sources_"] = False
    fitted.update(blocking_=None, placeholders_=None, seen_=None, issued_=[0, n_rows, n_rows])
    if "counts_" in fitted and "sizes_" in fitted:
        fitted["counts_"]["dict"]["sizes"] = fitted["sizes_"]


def _table_encoder_from_1(fitted: dict[str, Any]) -> None:
    """Version 1 could lack the order of a date's parts, and the kinds of left-out columns."""
    for column in fitted.get("columns_", {}).get("dict", {}).values():
        part = column["dict"]
        if (day_first := part.pop("day_first", None)) is not None and not part.get("order"):
            part["order"] = "dmy" if day_first else "mdy"
    kinds = fitted.setdefault("dropped_kinds_", {"dict": {}})["dict"]
    for name, reason in fitted.get("dropped_", {}).get("dict", {}).items():
        # There the reason was the only record that a column held text.
        is_text = "text" in reason or "units" in reason
        kinds.setdefault(name, "category" if is_text else "number")
