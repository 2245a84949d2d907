"""The docstring entries that the online learners share."""

from nearwise.core.docstrings import documented_with

documented = documented_with("""
average : bool
    Whether to return a running mean of the metrics so far, which is steadier than the latest.
shuffle : bool
    Whether each pass of `fit` takes the judgements in a new random order.
n_components : int or None
    The number of dimensions to keep: those that the metric weighs most. By default all are
    kept. Above 4,096 columns it must be given, and the fit works in the rows' main directions.
units : {"auto", "equal", "own"}
    How the first 256 pairs scale the columns. "equal" standardises them, and "own" keeps their
    proportions. "auto" standardises them unless there are 32 or more of similar spread. Given
    labels of 30 or more classes, it whitens them by the covariance within classes instead, if
    there are enough rows to estimate it.
max_iter : int
    The largest number of passes that `fit` makes. A fit that stops there warns.
tol : float
    `fit` stops when three passes lower the mean loss by less than this fraction of it.
time_budget : float or None
    The seconds that `fit` may take, not counting compilation. A fit that stops there warns.
    None sets no limit.
n_seen_ : int
    The number of judgements taken so far, over all passes and batches.
n_iter_ : int
    The number of passes that `fit` made. `partial_fit` removes it.
converged_ : bool
    Whether `fit` reached `tol`. If it did not, it also warned. `partial_fit` removes it.
basis_ : ndarray or None
    The linear map that is applied to the rows before any step, if there is one.
opening_ : ndarray
    The first pairs, which are kept until there are enough of them to fix the units.
scale_ : ndarray
    The factor that brings each column to the working units.
iterate_ : ndarray
    The latest matrix M, in the working units.
levels_ : ndarray
    The threshold or the bounds with which the steps work.
snapshots_ : ndarray
    The weighted sum of earlier matrices, from which `average` is computed.
""")
