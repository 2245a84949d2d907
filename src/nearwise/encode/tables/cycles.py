"""The hour, the weekday and the season of a date, each as a point on a circle."""

import numpy as np

PERIODS = {"hour": 1.0, "weekday": 7.0, "season": 365.2425}  # days
SPREAD = np.sqrt(len(PERIODS))
"""Divided by this, all the circles together weigh as much as one standardised number."""
_NEARLY_WHOLE = 0.8  # of a period. Within less, the date itself says as much.


def cycles_in(days: np.ndarray) -> list[str]:
    """Those that these dates go round, and in which they differ."""
    days = np.unique(days[~np.isnan(days)])
    return [
        cycle
        for cycle, period in PERIODS.items()
        if len(days) > 2 and np.ptp(days) >= _NEARLY_WHOLE * period and _differ(days, cycle)
    ]


def _differ(days: np.ndarray, cycle: str) -> bool:
    """By more than a leap day, or summer time at midnight, would make them."""
    return bool(np.ptp(encode(days, [cycle]), axis=0).max() > 0.3)


def encode(days: np.ndarray, cycles: list[str]) -> np.ndarray:
    """A sine and a cosine for each cycle. An empty date lies at the centre of every circle."""
    turns = np.column_stack(
        [(days if cycle == "hour" else np.floor(days)) / PERIODS[cycle] % 1 for cycle in cycles]
    )
    points = np.stack([np.sin(2 * np.pi * turns), np.cos(2 * np.pi * turns)], axis=2)
    return np.nan_to_num(points).reshape(len(days), -1)


def names_out(name: str, cycles: list[str]) -> list[str]:
    return [f"{name}#{cycle}_{part}" for cycle in cycles for part in ("sin", "cos")]
