"""How many dimensions a spectrum suggests."""

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from nearwise.core.hints import Estimator
from nearwise.learn.maps.eigenmaps import LaplacianEigenmaps

# A drop to a quarter halves the spread, a drop among the faintest is noise, and 95% is the custom.
_CLEAR_DROP, _FAINTEST, _MOST = 4.0, 0.01, 0.95


def estimate_dimension(model: Estimator) -> int:
    """Estimate how many dimensions the data have, from the spectrum of a fitted model.

    It counts the eigenvalues down to the last one that is at least 1% of the largest and 4 times
    the next. With no such drop, it counts those that hold 95% of the sum. That is too few if the
    model kept only part of the spectrum, so give PCA all its components.

    Parameters
    ----------
    model : PCA, ClassicalMDS, Isomap or MVU
        The fitted model, or a pipeline that ends in it.

    Returns
    -------
    int
        The number of dimensions.

    Examples
    --------
    >>> import numpy as np
    >>> from nearwise import PCA, estimate_dimension
    >>> rng = np.random.default_rng(0)
    >>> estimate_dimension(PCA().fit(rng.normal(size=(200, 3)) @ rng.normal(size=(3, 10))))
    3
    """
    model = model[-1] if isinstance(model, Pipeline) else model
    check_is_fitted(model)
    spectrum = getattr(model, "eigenvalues_", getattr(model, "explained_variance_", None))
    if spectrum is None or isinstance(model, LaplacianEigenmaps):
        raise ValueError(
            f"{type(model).__name__} has no spectrum of variances. Fit PCA, ClassicalMDS, Isomap "
            "or MVU."
        )
    values = np.maximum(spectrum / spectrum[0], 0)
    drops = np.flatnonzero((values[:-1] >= _FAINTEST) & (values[:-1] >= _CLEAR_DROP * values[1:]))
    if len(drops):
        return int(drops[-1]) + 1
    return int(np.searchsorted(np.cumsum(values), _MOST * values.sum())) + 1
