"""What the pages of a metric and of a predictor both show."""

from typing import Any

from nearwise.report import plots
from nearwise.report.rendering import png_of


def race_parts(model: Any, sections: dict[str, Any]) -> dict[str, Any]:
    """The template's values, with the picture of the race among its other `sections`."""
    race = sorted(model.race_, key=lambda entry: -entry["score"])
    picture = png_of(lambda ax: plots.plot_race(model, ax=ax), 1.2 + 0.24 * min(len(race), 15))
    return {
        "verdict": model.verdict_,
        "skipped": vars(model).get("skipped_", {}),
        "race": race,
        "sections": {"race": picture, **sections},
    }
