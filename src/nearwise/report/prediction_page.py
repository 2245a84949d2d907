"""The page about a fitted predictor. It fits nothing, since the model kept its held-out results."""

import os

import numpy as np
from sklearn.utils.validation import check_is_fitted

from nearwise.jobs.predict.classifier import AutoClassifier
from nearwise.jobs.predict.predictor import Predictor
from nearwise.report import plots
from nearwise.report.race_section import race_parts
from nearwise.report.rendering import png_of, write_page


def write_prediction_report(model: Predictor, path: str | os.PathLike[str], title: str) -> None:
    check_is_fitted(model)
    held, event = model.held_out_, None
    if isinstance(model, AutoClassifier):
        chances, classes = held["probabilities"], model.classes_
        asked = np.ones(len(chances), int) if len(classes) == 2 else chances.argmax(axis=1)
        event = f"the class {classes[1]}" if len(classes) == 2 else "the likeliest class"
        facts = classes[asked] == held["truth"], chances[np.arange(len(asked)), asked]
        sections = {"calibration": png_of(lambda ax: plots.plot_calibration(*facts, ax=ax), 4)}
    else:
        facts = held["truth"], held["prediction"]
        sections = {"residuals": png_of(lambda ax: plots.plot_residuals(*facts, ax=ax), 4)}
    write_page(
        path,
        "prediction.html",
        title=title,
        model=model,
        event=event,
        **race_parts(model, sections),
    )
