"""A new learner: pairwise constrained component analysis (Mignon and Jurie 2012)."""

import numpy as np
from scipy.special import expit

from nearwise import base


@base.register
class PCCA(base.LinearMetric):
    """Bring similar pairs within a distance of 1, and push dissimilar ones beyond it."""

    def __init__(self, n_components=None, beta=3.0, max_iter=1000, tol=1e-3, random_state=0):
        self.n_components, self.beta = n_components, beta
        self.max_iter, self.tol, self.random_state = max_iter, tol, random_state

    def fit(self, X, y=None):
        with base.fitting(self, X) as run:
            data = base.check_data(self, X, y)
            problem = base.prepare(data, run)
            edges = data.pairs(run.rng(), dissimilar=True).edges()
            objective = base.EdgeObjective(problem.engine(), edges, self.loss)
            base.store(self, problem, *base.solve(problem, objective))
        return self

    def loss(self, D, pairs):
        """The generalised logistic loss of the squared distances `D`, and its slope in each."""
        sign = np.where(pairs.y, 1, -1)
        excess = self.beta * sign * (D - 1)
        value = pairs.weights @ np.logaddexp(0, excess) / self.beta
        return value, pairs.weights * sign * expit(excess)


if __name__ == "__main__":
    from sklearn.datasets import load_wine

    from nearwise import compare

    print(compare(*load_wine(return_X_y=True), candidates=[PCCA()]).to_string())
