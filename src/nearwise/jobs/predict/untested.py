"""A classifier from so few examples that none can be held out."""

from dataclasses import replace

import numpy as np

from nearwise.jobs.predict.smoother import Smoother
from nearwise.jobs.predict.smoother_fits import Model, SmootherFits
from nearwise.jobs.predict.spaces import Method

_PENALTY = 0.01  # Nearly every example is then given its own class.


def fit_on_examples(fits: SmootherFits) -> tuple[Method, Model]:
    """Under the plain distance. Leaving one out would lose its class, so they tune nothing."""
    table, rows, tuned = fits.table, fits.table.data.validation.rows, None
    method = Method(table.view, spreads=bool(len(table.data.unlabelled)))
    if method.spreads:
        table, rows = table.with_spread_labels(rows)
        fits = replace(fits, table=table)
    learned = fits.learn(method, rows, 1.0)
    if len(rows) == len(table.data.validation.rows):
        unfitted = np.empty((0, 0))
        tuned = Smoother(unfitted, unfitted, unfitted, unfitted, unfitted, _PENALTY)
    return method, fits.smooth(method, learned, rows, tuned)
