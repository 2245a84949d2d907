"""What a new learner is built from. The names in `__all__` are public.

A fit is four steps inside `fitting`: `check_data`, `prepare`, `solve` and `store`. The page on
the architecture has a whole example.
"""

from nearwise.fitting.data import TrainingSet, check_data
from nearwise.fitting.problem import Problem, prepare, solve, store
from nearwise.fitting.run import Run, fitting
from nearwise.learners.base import LinearMetric
from nearwise.objectives.edges import EdgeObjective, Penalty
from nearwise.registry import register
from nearwise.supervision.base import Supervision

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
