"""What each parameter may be. A name means the same in every estimator that has it."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from nearwise.core.memory import require_memory


class Rule(NamedTuple):
    allows: Callable[[Any], Any]
    wording: str

    def or_(self, *others: str | None) -> Rule:
        return Rule(
            lambda value: value in others if isinstance(value, str | None) else self.allows(value),
            " or ".join([self.wording, *map(repr, others)]),
        )


def number_rule(allows: Callable[[Any], bool], wording: str, kind: type = Real) -> Rule:
    return Rule(lambda v: isinstance(v, kind) and not isinstance(v, bool) and allows(v), wording)


COUNT = number_rule(lambda v: v >= 1, "a whole number of at least 1", Integral)
POSITIVE = number_rule(lambda v: v > 0, "a number above 0")
NOT_NEGATIVE = number_rule(lambda v: 0 <= v < math.inf, "a finite number of at least 0")
SHARE = number_rule(lambda v: 0 <= v <= 1, "a number from 0 to 1")
SWITCH = Rule(lambda v: isinstance(v, bool | np.bool_), "True or False")
MATRIX = Rule(lambda v: np.ndim(v) == 2, "a matrix")
FINITE = number_rule(lambda v: 0 < v < math.inf, "a finite number above 0")
WHOLE = number_rule(lambda v: v >= 0, "a whole number of at least 0", Integral)
BOUNDS = Rule(
    lambda v: np.shape(v) == (2,) and all(map(FINITE.allows, v)) and v[0] <= v[1],
    "two squared distances above 0, of which the first (for similar pairs) is at most the second "
    "(for dissimilar pairs),",
)


def one_of(*names: str) -> Rule:
    return Rule(lambda v: isinstance(v, str) and v in names, " or ".join(map(repr, names)))


RULES = {
    "alpha": NOT_NEGATIVE,
    "average": SWITCH,
    "batch_size": number_rule(lambda v: v >= 8, "a whole number of at least 8", Integral),
    "bounds": BOUNDS.or_(None),
    "C": FINITE,
    "checkpoint_dir": Rule(lambda v: isinstance(v, str | os.PathLike | None), "a folder or None"),
    "corrective": SWITCH,
    "diagonal": SWITCH,
    "eta": FINITE.or_(None),
    "exact": SWITCH.or_("auto"),
    "init": MATRIX.or_("auto", "identity", "pca", "lda", "random"),
    "learning_rate": FINITE,
    "max_depth": COUNT,
    "max_iter": COUNT,
    "n_clusters": COUNT,
    "n_components": COUNT.or_(None),
    "n_features": COUNT.or_(None),
    "n_impostors": COUNT.or_(None),
    "n_jobs": number_rule(lambda v: v != 0, "a whole number other than 0", Integral).or_(None),
    "n_landmarks": COUNT.or_(None),
    "n_neighbors": COUNT,
    "n_passes": COUNT,
    "n_trees": WHOLE,
    "new_classes": SWITCH,
    "normalize": SWITCH,
    "prior": MATRIX.or_("auto", "identity", "covariance"),
    "pull_weight": number_rule(lambda v: 0 <= v < 1, "at least 0 and below 1"),
    "shrinkage": SHARE.or_("auto", None),
    "shuffle": SWITCH,
    "standardize": SWITCH,
    "t": SHARE,
    "temperature": FINITE,
    "time_budget": POSITIVE.or_(None),
    "tol": NOT_NEGATIVE,
    "trace_weight": NOT_NEGATIVE,
    "units": one_of("auto", "own", "equal"),
    "warm_start": SWITCH,
    "whiten": SWITCH,
}


def check(name: str, value: Any, rule: Rule) -> None:
    if not rule.allows(value):
        raise ValueError(f"{name} must be {rule.wording}, not {value!r}.")


class Settings(NamedTuple):
    """The parameters that learners share, each with its value in a learner that lacks it."""

    n_components: int | None = None
    init: Any = "auto"
    units: str = "auto"
    max_iter: int = 1000
    tol: Any = 1e-3
    time_budget: float | None = None
    warm_start: bool | None = None
    random_state: Any = 0
    exact: bool | str | None = None
    checkpoint_dir: Any = None
    n_jobs: int | None = None
    device: Any = None
    verbose: bool = False

    @classmethod
    def of(cls, estimator: Any) -> Settings:
        given = {name: value for name, value in vars(estimator).items() if name in cls._fields}
        return cls(**given)

    @property
    def may_sample(self) -> bool:
        """Whether `exact` allows a sample of anchors."""
        return self.exact in ("auto", False)


def count_components(n_components: int | None, limit: int, reason: str, default: int) -> int:
    if n_components is not None and n_components > limit:
        raise ValueError(f"n_components={n_components} is over the limit of {limit}: {reason}.")
    return int(n_components or default)


def count_map_rows(
    n_components: int | None, shape: tuple[int, int], *, square: bool = False
) -> int:
    """The rows of L. By default one for each column or, unless `square`, each row if fewer."""
    n, d = shape
    count = count_components(n_components, d, f"X has {d} features", d if square else min(n, d))
    require_memory(24 * count * d, f"A {count} x {d} map", "Set n_components lower.")
    return count


def in_own_units(learner: Any) -> Any:
    """For principal components, of which standardising would blow up the faintest."""
    unscaled = {"units": "own", "standardize": False}
    for name, value in learner.get_params().items():
        if (last := name.split("__")[-1]) in unscaled and value == "auto":
            learner.set_params(**{name: unscaled[last]})
    return learner
