"""Text that many docstrings share, written once and filled in so that `help()` shows all of it."""

import re
from collections.abc import Callable, Mapping
from textwrap import indent
from types import FunctionType
from typing import TypeVar

Documented = TypeVar("Documented", bound=Callable[..., object])

_PLACEHOLDER = re.compile(r"^( *)\{([A-Za-z]\w*(?:, \w+)*)\}$", re.MULTILINE)


def _by_name(entries: str) -> dict[str, str]:
    """Split numpydoc entries, each a line ``name : type`` and then indented lines."""
    return {entry.partition(" ")[0]: entry for entry in re.split(r"\n(?=\S)", entries.strip())}


_SHARED = _by_name("""
X : array-like of shape (n_rows, n_features)
    The rows, as an array, a sparse matrix, a data frame or a tensor of finite numbers.
n_components : int or None
    The number of dimensions of the learned space. By default it is the number of columns,
    or the number of rows if that is smaller.
units : {"auto", "equal", "own"}
    How the columns are scaled inside the fit. "equal" standardises them, and "own" keeps
    their proportions. "auto" standardises them unless there are 32 or more of similar
    spread, such as pixels; clear evidence from the labels overrules either choice.
init : {"auto", "identity", "pca", "lda", "random"} or array of shape (n_components, n_features)
    The linear map at which the fit starts. "pca" takes the directions of most variance, and
    "lda" those that best separate the classes. "auto" is "identity" if all dimensions are
    kept, and otherwise "lda", or "pca" without labels. An array is in the units of X.
max_iter : int
    The largest number of solver steps. A fit that stops there warns.
tol : float
    The fit stops when a few steps improve the objective by less than this fraction of it.
time_budget : float or None
    The seconds that the fit may take, not counting compilation. To keep to it, the fit may
    stop early or leave out rows or columns, and then it warns. None sets no limit.
warm_start : bool
    Whether to start from the result of the previous fit.
random_state : int, numpy.random.RandomState or None
    The seed of all random choices. An integer gives the same result in every run, unless a
    time budget cuts the work short. None gives a new seed each time.
exact : "auto" or bool
    Whether the loss is summed over all rows. Otherwise it is summed over a sample of 16,384
    rows, whose neighbours are still sought among all rows, so that time grows linearly with
    the rows. "auto" samples above 65,000 rows, False above 16,384, and True never.
checkpoint_dir : path or None
    A folder in which the fit keeps its best map so far. If it is interrupted, the same call
    on the same data resumes from there. A fit that converges removes its file.
n_jobs : int or None
    The number of threads. None or -1 uses all cores, within any limit set by threadpoolctl.
device : str, torch.device or None
    The PyTorch device to compute on, such as "cuda". It needs ``nearwise[torch]``. None
    uses the device of X if X is a tensor, and otherwise the CPU, without PyTorch.
verbose : bool
    Whether to show progress on standard error.
groups : array-like of shape (n_rows,) or None
    The group of each row, such as its patient or user. No group is divided between the rows
    that are learned from and the rows that are held out to test the result.
order : array-like of shape (n_rows,) or None
    The time of each row, as numbers or dates. Every split then learns from earlier rows and
    is tested on later ones.
sample_weight : array-like of shape (n_rows,) or None
    The weight of each row in every score. A weight of 0 leaves the row out.
components_ : ndarray of shape (n_components, n_features)
    The learned linear map L, in the units of X. The distance of a from b is ``|L (a - b)|``.
objective_ : float
    The value of the objective where the fit ended.
n_iter_ : int
    The number of solver steps that the fit took.
converged_ : bool
    Whether the fit reached `tol` on all the data. If it did not, it also warned.
search_ : {"exact", "sampled"}
    Whether the loss was summed over all rows or over a sample; see `exact`.
n_anchors_ : int
    The number of rows over which the loss was summed.
resumed_ : bool
    Whether the fit resumed from a file in `checkpoint_dir`.
n_features_in_ : int
    The number of columns of X in the fit.
feature_names_in_ : ndarray of shape (n_features,)
    The names of those columns. It exists only if X was a data frame with names.
""")

_LABELS = "The class label of each row, of any type. None or NaN marks a row with no label."
_OR_TAGS = f"{_LABELS}\n    It may also be a set of tags for each row, or"
_KINDS_OF_Y = {
    "nothing": "y : None\n    It is ignored, and is there so that pipelines can pass it.",
    "labels": f"y : array-like of shape (n_rows,)\n    {_LABELS}",
    "targets": """y : array-like of shape (n_rows,) or (n_rows, n_targets)
    The real targets of each row. NaN marks a row with no target.""",
    "chunks": f"""y : array-like of shape (n_rows,), Pairs or Chunks
    {_OR_TAGS} `Pairs` of similar and dissimilar rows,
    or `Chunks` of similar rows.""",
    "pairs": f"""y : array-like of shape (n_rows,) or Pairs
    {_OR_TAGS} `Pairs` of similar and dissimilar rows.""",
    "comparisons": f"""y : array-like of shape (n_rows,), Pairs, Triplets or Quadruplets
    {_OR_TAGS} `Pairs`, `Triplets` or `Quadruplets`.""",
}
_SHARED |= {
    f"fit_on_{kind}": f"""Parameters
----------
{_SHARED["X"]}
{y}

Returns
-------
self
    The fitted estimator."""
    for kind, y in _KINDS_OF_Y.items()
}


def documented_with(entries: str) -> Callable[[Documented], Documented]:
    """Return a `documented` that also knows these numpydoc entries, for one family of classes."""
    known = _SHARED | _by_name(entries)
    return lambda thing: _fill(thing, known)


def documented(thing: Documented) -> Documented:
    """Replace each docstring line such as ``{max_iter, tol}`` by the shared text of those names.

    It takes a function, or a class with the methods that the class itself defines.
    """
    return _fill(thing, _SHARED)


def _fill(thing: Documented, known: Mapping[str, str]) -> Documented:
    def text(line: re.Match[str]) -> str:
        return indent("\n".join(known[name] for name in line[2].split(", ")), line[1])

    members = (getattr(member, "__func__", member) for member in vars(thing).values())
    for part in thing, *(member for member in members if isinstance(member, FunctionType)):
        if part.__doc__:  # python -OO drops docstrings.
            part.__doc__ = _PLACEHOLDER.sub(text, part.__doc__)
    return thing
