"""What a new learner is built from. The names in `__all__` are public.

A learner is a subclass of `LinearMetric`. Its `fit` opens a `fitting` block, checks the input with
`check_data`, and sets `components_`. A closed form needs no more, as the example of `LinearMetric`
shows. Otherwise `prepare` scales the data, `solve` minimises an `EdgeObjective`, and `store` sets
`components_`. `register` lets `nearwise.save` and `nearwise.load` handle the class.

Examples
--------
This learner pulls similar pairs together, and pushes dissimilar ones beyond a distance of 1. A
loss is given the pairs' squared distances, and returns its value and its slope in each of them.

>>> import numpy as np
>>> from sklearn.datasets import load_wine
>>> from nearwise import base
>>> def contrastive(D, pairs):
...     excess = np.where(pairs.y, D, np.minimum(D - 1, 0))
...     return pairs.weights @ excess**2, 2 * pairs.weights * excess
>>> class Contrastive(base.LinearMetric):
...     def fit(self, X, y):
...         with base.fitting(self, X) as run:
...             data = base.check_data(self, X, y)
...             problem = base.prepare(data, run)
...             edges = data.pairs(run.rng(), dissimilar=True).edges()
...             objective = base.EdgeObjective(problem.engine(), edges, contrastive)
...             base.store(self, problem, *base.solve(problem, objective))
...         return self
>>> X, y = load_wine(return_X_y=True)
>>> Contrastive().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.85
True
"""

from nearwise.core.registry import register
from nearwise.learn.base import LinearMetric
from nearwise.learn.fitting.data import TrainingSet, check_data
from nearwise.learn.fitting.problem import Problem, prepare, solve, store
from nearwise.learn.fitting.run import Run, fitting
from nearwise.learn.objectives.edges import EdgeObjective, Penalty
from nearwise.supervise.base import Supervision

__all__ = [
    "EdgeObjective",
    "LinearMetric",
    "Penalty",
    "Problem",
    "Run",
    "Supervision",
    "TrainingSet",
    "check_data",
    "fitting",
    "prepare",
    "register",
    "solve",
    "store",
]
