"""The learners that --method can name."""

import re
from collections.abc import Callable
from typing import Any

from nearwise.core import extras
from nearwise.core.registry import registered_in
from nearwise.learn.metrics.constraints.mmc import MMC
from nearwise.learn.metrics.neighbours.lmnn import LMNN
from nearwise.learn.metrics.nonlinear.kernelized import Kernelized
from nearwise.use.classifier import MetricClassifier
from nearwise.use.multi_metric import MultiMetricLMNN

_LANDMARKS, _EXACT_UP_TO = 500, 3000
_FLAGS = {"checkpoint_dir": "--checkpoint", "device": "--device"}
METHODS: dict[str, Callable[[], Any]] = {
    "auto": lambda: None,
    **{name.lower(): learner for name, learner in registered_in("nearwise.learn.metrics").items()},
    "diagonalmmc": lambda: MMC(diagonal=True),
    "energy": lambda: MetricClassifier(LMNN(), rule="energy"),
    "multimetriclmnn": MultiMetricLMNN,
}


def learner_for(method: str, usual: str, n_rows: int, seed: int, **settings: Any) -> Any:
    """None stands for the race. "kernel-" before a name wraps that learner, or the `usual`.

    The learner takes those of the `settings` that it has.
    """
    key = re.sub(r"[-_ ]", "", method.lower()).replace("kernelized", "kernel")
    name = key.removeprefix("kernel")
    if key not in ("kernel", *METHODS) and name not in METHODS.keys() - {"auto", "kernelized"}:
        raise ValueError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    if name == "siamese":
        extras.require("torch", "torch")  # Before the plain distances are scored.
    learner = METHODS[name or usual]()
    own = {} if learner is None else learner.get_params()
    for setting, flag in _FLAGS.items():
        if settings.get(setting) is not None and setting not in own:
            raise ValueError(f"{flag} does not apply to --method {method}.")
    if key != name:
        settings.pop("image_shape", None)
    if learner is not None:
        learner.set_params(**{p: settings[p] for p in own.keys() & settings})
    if key != name:
        learner = Kernelized(learner, n_landmarks=_LANDMARKS if n_rows > _EXACT_UP_TO else None)
    if learner is not None:
        learner.set_params(**{p: seed for p in learner.get_params() if p.endswith("random_state")})
    return learner
