"""metric-learn's SDML and SDML_Supervised."""

import warnings
from typing import Self

import numpy as np

import nearwise as nw
from nearwise.compat.metric_learn._arguments import DEPRECATED, Preprocessor, estimator
from nearwise.compat.metric_learn.base_metric import MahalanobisMixin, _PairsClassifierMixin
from nearwise.compat.metric_learn.constraints import _PairsFromLabels
from nearwise.core.hints import MatrixLike, Seed
from nearwise.learn.metrics.constraints.sdml import UnboundedError


class _SDML(MahalanobisMixin):
    def _fit(self, X: np.ndarray, judged: nw.Pairs) -> Self:
        prior = self._start_matrix("prior", X)
        learner = nw.SDML(prior=prior, **self._shared("balance_param", "sparsity_param"))
        try:
            learner.fit(X, judged)
        except UnboundedError:
            used = learner.set_params(balance_param="auto").fit(X, judged).balance_param_
            warnings.warn(
                f"With balance_param={self.balance_param:g}, SDML's objective has no minimum on "
                f"these pairs, so {used:.3g} was used.",
                stacklevel=3,
            )
        return self._adopt(learner)


@estimator
class SDML(_SDML, _PairsClassifierMixin):
    """Learn from pairs a metric in which few features interact.

    This is metric-learn's `SDML`, running on `nearwise.SDML`.

    Parameters
    ----------
    balance_param : float
        The weight of the pairs against the prior. If it is so large that the objective has no
        minimum, it is lowered, with a warning.
    sparsity_param : float
        The price of the entries off the diagonal. A higher one makes more of them 0.
    {prior, verbose, preprocessor, random_state}

    Attributes
    ----------
    {components_, n_iter_, threshold_, preprocessor_, n_features_in_}

    Notes
    -----
    **Objective.** The fit minimises the LogDet divergence of M from the prior, plus `balance_param`
    times the squared distances of the similar pairs less those of the dissimilar ones, plus
    `sparsity_param` times the absolute entries off the diagonal.

    **Cost.** The pairs are read once, and a step then takes O(d^3) time for d features.

    References
    ----------
    Qi, Tang, Zha, Chua and Zhang (2009). An efficient sparse metric learning in high-dimensional
    space via l1-penalized log-determinant regularization. ICML.

    Examples
    --------
    >>> from nearwise.compat.metric_learn import SDML
    >>> X = [[0, 0], [0.1, 2], [1, 0], [1.2, 2]]
    >>> pairs = [[0, 1], [2, 3], [0, 2], [1, 3]]
    >>> model = SDML(balance_param=0.4, preprocessor=X).fit(pairs, [1, 1, -1, -1])
    >>> model.predict([[1, 0], [0, 3]]).tolist()
    [1, -1]
    """

    balance_param: float = 0.5
    sparsity_param: float = 0.01
    prior: str | MatrixLike = "identity"
    verbose: bool = False
    preprocessor: Preprocessor = None
    random_state: Seed = None


@estimator
class SDML_Supervised(_SDML, _PairsFromLabels):
    """Learn by sparse determinant metric learning from labels.

    This is metric-learn's `SDML_Supervised`, running on `nearwise.SDML`. It draws pairs from the
    labels, and then learns as `SDML` does.

    Parameters
    ----------
    balance_param : float
        The weight of the pairs against the prior. If it is so large that the objective has no
        minimum, it is lowered, with a warning.
    sparsity_param : float
        The price of the entries off the diagonal. A higher one makes more of them 0.
    {prior, n_constraints, verbose, preprocessor, random_state, num_constraints}

    Attributes
    ----------
    {components_, n_iter_, preprocessor_, n_features_in_}

    Notes
    -----
    **Objective.** The fit minimises the LogDet divergence of M from the prior, plus `balance_param`
    times the squared distances of the similar pairs less those of the dissimilar ones, plus
    `sparsity_param` times the absolute entries off the diagonal.

    **Cost.** The pairs are read once, and a step then takes O(d^3) time for d features.

    References
    ----------
    Qi, Tang, Zha, Chua and Zhang (2009). An efficient sparse metric learning in high-dimensional
    space via l1-penalized log-determinant regularization. ICML.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearwise.compat.metric_learn import SDML_Supervised
    >>> X, y = load_iris(return_X_y=True)
    >>> SDML_Supervised(balance_param=1e-5, random_state=0).fit_transform(X, y).shape
    (150, 4)
    """

    balance_param: float = 0.5
    sparsity_param: float = 0.01
    prior: str | MatrixLike = "identity"
    n_constraints: int | None = None
    verbose: bool = False
    preprocessor: Preprocessor = None
    random_state: Seed = None
    num_constraints: int | str = DEPRECATED
