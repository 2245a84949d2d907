"""Regression trees as plain arrays, which a model file can hold."""

from typing import Any

import numpy as np


def as_arrays(tree: Any) -> dict[str, Any]:
    """From a fitted scikit-learn tree. A leaf is its own child, so a walk may overshoot."""
    nodes = tree.tree_
    children = np.column_stack([nodes.children_left, nodes.children_right])
    is_leaf = children[:, 0] < 0
    children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
    return {
        "children": children.astype(np.int32),
        "column": np.where(is_leaf, 0, nodes.feature).astype(np.int32),
        "threshold": nodes.threshold.copy(),
        "leaf": (np.cumsum(is_leaf) - 1).astype(np.int32),
        "value": nodes.value[is_leaf, :, 0].astype(np.float32),
        "depth": nodes.max_depth,
    }


def outputs(tree: dict[str, Any], inputs: np.ndarray) -> np.ndarray:
    nodes, rows = np.zeros(len(inputs), np.intp), np.arange(len(inputs))
    for _ in range(min(tree["depth"], len(tree["children"]))):
        goes_right = inputs[rows, tree["column"][nodes]] > tree["threshold"][nodes]
        nodes = tree["children"][nodes, goes_right.astype(np.intp)]
    return tree["value"][tree["leaf"][nodes]]
