"""The text that the docstrings of metric-learn's estimators share."""

from nearwise.core.docstrings import documented_with

documented = documented_with("""
X : array-like of shape (n_points, n_features)
    The points. With a preprocessor, it may be a vector of their indicators.
y : array-like of shape (n_points,)
    The class of each point, as a whole number. Any negative number marks an unknown class.
pairs : array-like of shape (n_pairs, 2, n_features)
    The pairs of points. With a preprocessor, it may be indicators of shape (n_pairs, 2).
triplets : array-like of shape (n_triplets, 3, n_features)
    The triplets (a, b, c), where a should be nearer to b than to c. With a preprocessor, it
    may be indicators of shape (n_triplets, 3).
quadruplets : array-like of shape (n_quadruplets, 4, n_features)
    The quadruplets (a, b, c, d), where a should be nearer to b than c is to d. With a
    preprocessor, it may be indicators of shape (n_quadruplets, 4).
calibration_params : dict or None
    The arguments of `calibrate_threshold`, which then runs on the training pairs.
bounds : array-like of two numbers, or None
    The largest squared distance of a similar pair, and the least of a dissimilar one. None
    takes both from the squared distances under the prior.
preprocessor : array-like, callable or None
    What turns indicators into points: an array whose rows they number, or a function of a
    vector of them. With None, every method needs the points themselves.
n_components : int or None
    The number of dimensions of the learned space. None keeps one for each feature.
init : {"auto", "pca", "lda", "identity", "random"} or array of shape (n_components, n_features)
    The linear map at which the fit starts. "auto" is "lda" if there are more classes than
    dimensions, or else "pca" if dimensions are dropped, or else "identity".
prior : {"identity", "covariance", "random"} or array of shape (n_features, n_features)
    The positive definite matrix M0 that the metric stays close to. "covariance" is the
    inverse covariance of the points.
n_constraints : int or None
    The number of similar pairs to draw, and also of dissimilar ones. None draws 20 times the
    square of the number of classes.
num_constraints : int or "deprecated"
    The old name of `n_constraints`. Using it warns.
num_chunks : int or "deprecated"
    The old name of `n_chunks`. Using it warns.
convergence_threshold : float or "deprecated"
    The old name of `tol`. Using it warns.
random_state : int, numpy.random.RandomState or None
    The seed of all random choices. None gives a new seed each time.
threshold_ : float
    The largest distance, not squared, at which `predict` calls a pair similar.
bounds_ : ndarray of shape (2,)
    The bounds on squared distances that the fit used.
w_ : ndarray of shape (n_quadruplets,)
    The weights of the quadruplets, scaled to a sum of 1.
A_ : ndarray of shape (n_features, n_features)
    The learned matrix M, as `get_mahalanobis_matrix` returns it.
preprocessor_ : callable or None
    The function that turns indicators into points.
""")
