"""Pictures of a metric, and the HTML page that gathers them. The names in `__all__` are public."""

from nearwise.report.page import write_report
from nearwise.report.plots import (
    plot_calibration,
    plot_column_importance,
    plot_column_weights,
    plot_dimensions,
    plot_map,
    plot_race,
    plot_residuals,
)

__all__ = [
    "plot_calibration",
    "plot_column_importance",
    "plot_column_weights",
    "plot_dimensions",
    "plot_map",
    "plot_race",
    "plot_residuals",
    "write_report",
]
