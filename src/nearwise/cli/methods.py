"""The learners that --method can name."""

import re
from collections.abc import Callable
from typing import Any

import nearwise as nw
from nearwise.cli.arguments.learning import Fit
from nearwise.core import extras
from nearwise.core.registry import registered_in

# An exact kernel costs the square of the rows, so more rows are described by a few landmarks.
_LANDMARKS, _EXACT_UP_TO = 500, 3000
METHODS: dict[str, Callable[[], Any]] = {
    "auto": lambda: None,
    **{name.lower(): learner for name, learner in registered_in("nearwise.learn.metrics").items()},
    "diagonalmmc": lambda: nw.MMC(diagonal=True),
    "energy": lambda: nw.MetricClassifier(nw.LMNN(), rule="energy"),
    "multimetriclmnn": nw.MultiMetricLMNN,
}


def learner_for(args: Fit, task: str, n_rows: int, image_shape: tuple[int, ...] | None) -> Any:
    """None stands for the race. "kernel-" before a name wraps that learner, or the usual one."""
    usual = "mlkr" if task == "real" else "nca"
    if args.pairs or args.triplets:
        usual = "itml" if args.pairs else "boostmetric"
    method = args.method or ("siamese" if image_shape else usual if args.checkpoint else "auto")
    key = re.sub(r"[-_ ]", "", method.lower()).replace("kernelized", "kernel")
    name = key.removeprefix("kernel")
    if key not in ("kernel", *METHODS) and name not in METHODS.keys() - {"auto", "kernelized"}:
        raise ValueError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    if name == "siamese":
        extras.require("torch", "torch")  # Before the plain distances are scored.
    learner = METHODS[name or usual]()
    takes = {} if learner is None else learner.get_params()
    if args.checkpoint and "checkpoint_dir" not in takes:
        raise ValueError(f"--checkpoint does not apply to --method {method}.")
    if learner is None:
        return None
    if args.device is not None and "device" not in takes:
        raise ValueError(f"--device does not apply to --method {method}.")
    settings: dict[str, Any] = {"checkpoint_dir": args.checkpoint, "device": args.device}
    settings |= {"image_shape": image_shape} if key == name else {}
    learner.set_params(**{p: settings[p] for p in takes.keys() & settings})
    if key != name:
        learner = nw.Kernelized(learner, n_landmarks=_LANDMARKS if n_rows > _EXACT_UP_TO else None)
    seeds = {p: args.seed for p in learner.get_params() if p.endswith("random_state")}
    return learner.set_params(**seeds)
