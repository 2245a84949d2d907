"""Why one row got its prediction: what each column added, and which rows carry the weight."""

from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from nearwise.core.memory import require_within
from nearwise.core.rows import densified
from nearwise.core.workers import spans
from nearwise.encode.steps import Stages
from nearwise.jobs.predict.evidence import count_half, heaviest

# Typical rows, and the predictions that they may cost. A wide table gets fewer of the rows.
_FEWEST_TYPICAL, _MOST_TYPICAL, _PREDICTIONS = 16, 128, 4000
_MOST_COLUMNS, _BLOCK_CELLS = 500, 1 << 22
_SHOWN_COLUMNS, _SHOWN_CHARACTERS = 12, 30


@dataclass(frozen=True, eq=False, repr=False)
class Reasons:
    """Why a row got its prediction. Print it to read it.

    Attributes
    ----------
    prediction : float or class
        The predicted number or class.
    value : float
        The predicted number again, or the probability of the predicted class.
    usual : float
        The mean of that value over typical training rows. The effects add up to `value - usual`.
    columns : pandas.DataFrame
        A row for each column, the largest effect first. It has the row's own `value`, the `effect`
        that this adds or takes away, and the column's mean or commonest value among the `rows`
        ("evidence") and among all training rows ("all rows").
    rows, weights : ndarray
        The positions of the fewest training rows that carry half of the weight, and their weights.
    targets : pandas.Series
        Of those rows, the weighted "mean" and the "low" and "high" target, or each class's share.
    is_class : bool
        Whether the model is a classifier.
    """

    prediction: object
    value: float
    usual: float
    columns: pd.DataFrame
    rows: np.ndarray
    weights: np.ndarray
    targets: pd.Series
    is_class: bool

    def _sentences(self) -> tuple[str, str]:
        count = (
            "1 training row carries"
            if len(self.rows) == 1
            else f"{len(self.rows):,} training rows carry"
        )
        if self.is_class:
            shares = ", ".join(f"{share:.0%} {name}" for name, share in self.targets[:3].items())
            return (
                f"The prediction is {self.prediction}, with a probability of {self.value:.1%}. For "
                f"typical rows, that class has {self.usual:.1%}.",
                f"{count} half of the weight. By weight, the classes there are {shares}.",
            )
        low, mean, high = (_short(self.targets[name]) for name in ("low", "mean", "high"))
        targets = f"The targets there run from {low} to {high}, with a weighted mean of {mean}."
        if low == high:
            targets = f"The target there is {low}."
        return (
            f"The prediction is {_short(self.value)}. For typical rows it is {_short(self.usual)}.",
            f"{count} half of the weight. {targets}",
        )

    def _shown(self) -> pd.DataFrame:
        effects = self.columns["effect"]
        shown = self.columns[:_SHOWN_COLUMNS].astype(object).map(_short)
        if len(rest := effects[_SHOWN_COLUMNS:]):
            name = f"({len(rest)} more)"
            shown.loc[name], effects = "", pd.concat([effects, pd.Series({name: rest.sum()})])
        # All effects get the decimals that the largest needs.
        digits = int(np.clip(2 - np.floor(np.log10(effects.abs().max() or 1)), 0, 12))
        form = "{:+z.1%}" if self.is_class else f"{{:+z,.{digits}f}}"
        return shown.assign(effect=effects.map(form.format)).rename_axis(None)

    def __repr__(self) -> str:
        first, last = self._sentences()
        return f"{first}\n{last}\n\n{self._shown().to_string()}"

    def _repr_html_(self) -> str:
        """For notebooks. The classes keep MathJax from reading dollar signs as formulas."""
        text = "".join(f"<p>{escape(sentence)}</p>" for sentence in self._sentences())
        table = self._shown().to_html(border=0)
        return f'<div class="tex2jax_ignore mathjax_ignore">{text}{table}</div>'


def _short(cell: object) -> str:
    if pd.isna(cell):
        return ""
    if isinstance(cell, float):
        return f"{cell:,.0f}" if 1e3 <= abs(cell) < 1e15 else f"{cell:.4g}"
    if isinstance(cell, pd.Timestamp) and cell == cell.normalize():
        return str(cell.date())
    text = " ".join(str(cell).split())
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[: _SHOWN_CHARACTERS - 3]}..."


class Known:
    """A model's training rows `X`, with their `targets` and their `positions` in the table."""

    def __init__(self, stages: Stages, X: Any, targets: np.ndarray, positions: np.ndarray) -> None:
        self._stages, self._targets, self._positions = stages, targets, positions
        count = int(stages.sources.max()) + 1
        job, remedy = f"Explaining {count:,} columns", "Use evidence, which gives the rows."
        require_within(count, _MOST_COLUMNS, "columns", 0, job, remedy)
        self._table, encoder = self._cells(X), stages.encoder
        self._categories = set(encoder.schema.categories()) if encoder else set()
        self._usual = _usual_cells(self._table, np.ones(len(targets)), self._categories)
        # Evenly through the sorted targets, so that these few rows stand for all.
        n_typical = np.clip(_PREDICTIONS // (2 * count), _FEWEST_TYPICAL, _MOST_TYPICAL)
        ranks = pd.factorize(targets, sort=targets.dtype.kind == "f")[0]
        order = np.lexsort((np.random.default_rng(0).random(len(ranks)), ranks))
        picks = order[((np.arange(n_typical) + 0.5) * len(order) / n_typical).astype(int)]
        self._typical = densified(stages.encode(_safe_indexing(X, picks)))

    def _cells(self, X: Any) -> pd.DataFrame:
        if (encoder := self._stages.encoder) is not None:
            return encoder.schema.matched(X)
        return pd.DataFrame(densified(self._stages.encode(X))).add_prefix("x")

    def reasons(
        self,
        row: Any,
        prediction: object,
        predict: Callable[[np.ndarray], np.ndarray],
        weights: np.ndarray,
        *,
        is_class: bool,
    ) -> Reasons:
        """`predict` takes encoded rows, and `weights` are those of all the training rows."""
        encoded = densified(self._stages.encode(row))
        effects = shapley_values(predict, encoded, self._typical, self._stages.sources)
        half = heaviest(weights[None], count_half(weights[None])[0])[0]
        columns = {
            "value": self._cells(row).astype(object).iloc[0].tolist(),
            "effect": effects,
            "evidence": _usual_cells(self._table.iloc[half], weights[half], self._categories),
            "all rows": self._usual,
        }
        table = pd.DataFrame(columns, pd.Index(self._table.columns, name="column"))
        table = table.sort_values("effect", key=abs, ascending=False, kind="stable")
        value, usual = float(predict(encoded)[0]), float(predict(self._typical).mean())
        targets = _summary(self._targets[half], weights[half], is_class)
        rows = self._positions[half], weights[half]
        return Reasons(prediction, value, usual, table, *rows, targets, is_class)


def shapley_values(
    predict: Callable[[np.ndarray], np.ndarray],
    row: np.ndarray,
    typical: np.ndarray,
    sources: np.ndarray,
) -> np.ndarray:
    """Each source column's effect. They add up to the row's prediction less the `typical` mean.

    Each typical row is turned into the `row` one column at a time, in a random order and in its
    reverse. That is exact if no three columns interact, and otherwise an unbiased estimate.
    """
    count, rng = sources.max() + 1, np.random.default_rng(0)
    turns = rng.permuted(np.tile(np.arange(count), (len(typical), 1)), axis=1)
    turns, starts = np.vstack([turns, count - 1 - turns]), np.vstack([typical, typical])
    paths, steps = np.divmod(np.arange(len(turns) * (count + 1)), count + 1)
    found = [
        predict(
            np.where(turns[paths[some]][:, sources] < steps[some, None], row, starts[paths[some]])
        )
        for some in spans(len(paths), 1 + _BLOCK_CELLS // len(sources))
    ]
    changes = np.diff(np.concatenate(found).reshape(len(turns), -1), axis=1)
    return np.take_along_axis(changes, turns, axis=1).mean(axis=0)


def _usual_cells(table: pd.DataFrame, weights: np.ndarray, categories: set[str]) -> list[object]:
    """Each column's weighted mean or, if it has none, its commonest value."""
    found: list[object] = []
    for name, column in table.items():
        is_filled = column.notna().to_numpy()
        cells, own = column[is_filled], weights[is_filled]
        if not len(cells):
            found.append(None)
        elif cells.dtype.kind in "Mm":
            found.append(cells.median())
        elif cells.dtype.kind in "fiu" and name not in categories:
            found.append(float((own / own.sum()) @ cells.to_numpy(float)))
        else:
            codes, values = pd.factorize(cells.astype(str))
            found.append(values[np.bincount(codes, own).argmax()])
    return found


def _summary(targets: np.ndarray, weights: np.ndarray, are_classes: bool) -> pd.Series:
    shares = weights / weights.sum()
    if are_classes:
        totals = pd.Series(shares).groupby(targets, sort=False).sum()
        return totals.sort_values(ascending=False, kind="stable")
    return pd.Series({"low": targets.min(), "mean": shares @ targets, "high": targets.max()})
