"""What every learner promises, whatever its method."""

import inspect
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import doc_sections
import nearwise as nw
import plain
from nearwise.core.registry import registered_in
from samples import hidden_classes

LEARNERS = registered_in("nearwise.learn.metrics")
del LEARNERS["Siamese"]  # It needs PyTorch, and has tests of its own.
METRICS = [name for name in LEARNERS if name != "OASIS"]
SUPERVISED = [name for name in METRICS if name not in ("PCA", "Covariance", "MLKR")]
ITERATIVE = [name for name in LEARNERS if "tol" in LEARNERS[name]().get_params()]


def having(parameter):
    names = [name for name in ITERATIVE if parameter in LEARNERS[name]().get_params()]
    return pytest.mark.parametrize("name", names)


every_metric = pytest.mark.parametrize("name", METRICS)
supervised = pytest.mark.parametrize("name", SUPERVISED)
iterative = pytest.mark.parametrize("name", ITERATIVE)


def make(name, **params):
    if name == "Kernelized":
        return nw.Kernelized(nw.NCA(**params))
    own = {"GBLMNN": {"n_trees": 10}, "RFM": {"task": "classes"}}
    return LEARNERS[name](**own.get(name, {}), **params)


def table(model, X):
    return (getattr(model, "pairwise_similarities", None) or model.pairwise_distances)(X)


def distances(name, X, y):
    gaps = pdist(make(name).fit(X, y).transform(X))
    return gaps / gaps.max() if name == "GMML" else gaps  # Its scale follows the columns'.


def assert_same_distances(first, second, tolerance=1e-6):
    assert_allclose(first, second, atol=tolerance * second.max())


@pytest.mark.filterwarnings("ignore:BoostMetric found no direction")  # The labels are random.
@pytest.mark.filterwarnings("ignore:In one dimension")
@parametrize_with_checks([make(name) for name in LEARNERS])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", LEARNERS)
def test_its_docstring_lists_the_attributes_that_a_fit_sets(name):
    X, y = hidden_classes()
    model = make(name).fit(pd.DataFrame(X).add_prefix("c"), y)
    fitted = {key for key in vars(model) if key.endswith("_") and not key.startswith("_")}
    assert fitted <= doc_sections.named_in(inspect.getdoc(model), "Attributes")


def with_lone_row(X, y):
    return np.vstack([X, X[0] + [5, 0, 0, 0, 0]]), np.append(y, 9)


AWKWARD = {
    "plain": lambda X, y: (X, y),
    "lone row": with_lone_row,
    "mixed units": lambda X, y: (X * [1e-4, 3, 1e6, 1e2, 1], y),
    "exact column": lambda X, y: (np.column_stack([y, X[:, 1:]]), y),
    "far apart": lambda X, y: (X + np.outer(y, [300, 0, 0, 0, 0]), y),
    "repeated column": lambda X, y: (X[:, [0, 1, 1, 2, 3]], y),
}


@supervised
@pytest.mark.parametrize("change", AWKWARD)
def test_it_finds_the_column_that_matters_and_leaves_its_input_alone(name, change):
    X, y = AWKWARD[change](*hidden_classes())
    X.flags.writeable = y.flags.writeable = False
    assert plain.nearest_accuracy(make(name).fit_transform(X, y), y) >= 0.9


@supervised
def test_it_learns_when_every_row_is_repeated(name):
    X, y = hidden_classes(n=30)
    metric = make(name).fit(np.tile(X, (5, 1)), np.tile(y, 5))
    assert plain.nearest_accuracy(metric.transform(X), y) >= 0.9


TWINS = {
    "huge": lambda X, y: (X * 1e90, y),
    "tiny": lambda X, y: (X * 1e-90, y),
    "offset": lambda X, y: (X + 1e6, y),
    "unsigned": lambda X, y: (X.astype(np.uint8), y),
    "float32": lambda X, y: (X.astype(np.float32), y),
    "sparse": lambda X, y: (sparse.csc_matrix(X), y),
    "frame": lambda X, y: (pd.DataFrame(X).add_prefix("c"), pd.Series(y, dtype="category")),
    "constant column": lambda X, y: (np.insert(X, 2, 7, axis=1), y),
    "text labels": lambda X, y: (X, np.array(["yew", "elm", "oak"])[y]),
    "a class named -1": lambda X, y: (X, 1 - y),
}


@supervised
@pytest.mark.parametrize("twin", TWINS)
def test_another_spelling_of_the_data_gives_the_same_distances(name, twin):
    X, y = hidden_classes()
    X = np.round(12 * X + 128)
    assert_same_distances(distances(name, *TWINS[twin](X, y)), distances(name, X, y))


@supervised
@pytest.mark.parametrize("missing", [None, np.nan])
def test_unlabelled_rows_are_left_out(name, missing):
    X, y = hidden_classes()
    partly = make(name).fit(X, [missing] * 12 + y[12:].tolist())
    assert_same_distances(table(partly, X), table(make(name).fit(X[12:], y[12:]), X))


BAD = {
    "1 class, and at least 2": lambda X, y: (X, 0 * y),
    "No class has 2 rows": lambda X, y: (X, np.arange(len(y))),
    "continuous.*MLKR": lambda X, y: (X, X[:, 0]),
    r"shape is \(72, 2\).*Pairs": lambda X, y: (X, np.column_stack([y, y])),
    "no variance": lambda X, y: (0 * X + 3, y),
    "NaN at row 6, column 1": lambda X, y: (np.where(X[6, 1] == X, np.nan, X), y),
    "infinity at row 6": lambda X, y: (sparse.csr_array(np.where(X[6, 1] == X, np.inf, X)), y),
    "72 rows but y has 71": lambda X, y: (X, y[1:]),
    "'town' does not hold numbers": lambda X, y: (pd.DataFrame({"a": y, "town": "Ely"}), y),
}


@supervised
@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_named_and_the_last_fit_survives(name, message):
    X, y = hidden_classes()
    metric = make(name).fit(X, y)
    before = metric.transform(X)
    with pytest.raises(ValueError, match=message):
        metric.fit(*BAD[message](X, y))
    assert_array_equal(metric.transform(X), before)


@pytest.mark.parametrize("name", [name for name in LEARNERS if name != "Kernelized"])
def test_too_many_components_are_refused(name):
    with pytest.raises(ValueError, match="n_components=8 is over the limit"):
        make(name, n_components=8).fit(*hidden_classes())


@pytest.mark.filterwarnings("ignore:The covariance within chunks")
@pytest.mark.parametrize("name", [name for name in METRICS if name != "SDML"])  # It refuses them.
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_many_columns_need_no_square_array(name, wrap):
    X, y = hidden_classes(n=24, d=20_000)
    make(name, n_components=2).fit(X[:, :40], y)
    tracemalloc.start()
    E = make(name, n_components=2).fit_transform(wrap(X), y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert E.shape == (24, 2)
    assert pdist(E).max() > 0
    assert peak < 100e6  # columns by columns would be 3.2 GB


@every_metric
def test_all_views_of_the_metric_agree(name):
    X, y = hidden_classes()
    metric = make(name).fit(X, y)
    expected = cdist(metric.transform(X), metric.transform(X[::-1]))
    if hasattr(metric, "components_") and name != "CosineNCA":
        expected = cdist(X, X[::-1], "mahalanobis", VI=metric.get_mahalanobis_matrix())
    assert_allclose(metric.pairwise_distances(X, X[::-1]), expected, atol=1e-6)
    assert_allclose(metric.paired_distances(X, X[::-1]), expected.diagonal(), atol=1e-6)
    if name != "MLKR":
        assert metric.score(X, y) == plain.nearest_accuracy(metric.transform(X), y)
    frame = metric.set_output(transform="pandas").transform(X)
    assert list(frame) == list(metric.get_feature_names_out())


@having("warm_start")
def test_a_fit_cut_short_says_so_and_a_warm_start_goes_on(name):
    X, y = hidden_classes(blur=0.3)
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        metric = make(
            name, max_iter=2, warm_start=True, **{"tol": 1e-13} if name == "MMC" else {}
        ).fit(X, y)
    assert (metric.n_iter_, metric.converged_) == (2, False)
    first = metric.objective_
    with pytest.warns(ConvergenceWarning):
        metric.fit(X, y)
    assert metric.objective_ > first if name == "MMC" else metric.objective_ < first
    assert metric.set_params(max_iter=1000, tol=make(name).tol).fit(X, y).converged_


@having("warm_start")
def test_a_warm_start_takes_constant_columns(name):
    X, y = hidden_classes()
    X = np.insert(X, 2, 7, axis=1)
    metric = make(name, warm_start=True).fit(X, y)
    first = table(metric, X).ravel()
    assert np.corrcoef(first, table(metric.fit(X, y), X).ravel())[0, 1] > 0.8


@iterative
def test_a_spent_time_budget_stops_the_fit_with_a_warning(name):
    with pytest.warns(ConvergenceWarning, match="time_budget"):
        metric = make(name, time_budget=1e-9).fit(*hidden_classes(blur=0.3))
    assert (metric.n_iter_, metric.converged_) == (1, False)


@pytest.mark.parametrize("name", ["PCA", "LDA", "LMNN", "NCA"])
def test_a_time_budget_too_small_for_all_rows_takes_a_sample_and_says_so(name):
    with pytest.warns(ConvergenceWarning, match="used 2000 of the 2400 rows"):
        make(name, time_budget=1e-9).fit(*hidden_classes(n=2400))


@having("n_jobs")
def test_a_seed_fixes_the_model_whatever_the_threads(name):
    X, y = hidden_classes(n=2000, d=16, blur=0.2)
    first, second = (table(make(name, n_jobs=n).fit(X, y), X[:50]) for n in (1, 3))
    assert_array_equal(first, second)


@iterative
def test_verbose_shows_progress_on_standard_error(name, capsys):
    metric = make(name, verbose=True).fit(*hidden_classes())
    printed = capsys.readouterr()
    assert not printed.out
    assert f"step {getattr(metric, 'n_trees', metric.n_iter_)}" in printed.err


@pytest.mark.parametrize(
    "params", [{"tol": -1}, {"n_neighbors": 2.5}, {"init": "best"}, {"time_budget": 0}]
)
def test_a_bad_parameter_is_named(params):
    with pytest.raises(ValueError, match=f"{next(iter(params))} must be"):
        nw.LMNN(**params).fit(*hidden_classes())
