"""The text that the docstrings of the embeddings share."""

from nearwise.core.docstrings import documented_with

documented = documented_with("""
n_components : int
    The number of dimensions of the map.
metric : {"euclidean", "manhattan", "chebyshev", "cosine", "precomputed"}
    The distance between rows. With "precomputed", `fit` takes a square table of distances,
    not squared, and `transform` takes each new row's distances to all the fitted rows.
n_landmarks : int, "auto" or None
    The number of random rows that are mapped first. The other rows are placed by their
    distances to these landmarks. None takes all rows. "auto" does so up to 4,000 rows, and
    takes 1,000 beyond that.
n_neighbors : int or None
    The number of nearest rows to which each row is joined. None is 10, or all the other rows
    if they are fewer.
embedding_ : ndarray of shape (n_rows, n_components)
    The place of each fitted row on the map.
eigenvalues_ : ndarray
    The largest eigenvalues of the landmarks' inner products. A dimension whose eigenvalue is
    not positive is left at 0, with a warning.
landmarks_ : ndarray of int
    The numbers of the rows that are landmarks.
landmark_rows_ : ndarray of shape (n_landmarks, n_features) or None
    The landmarks themselves, or None if the distances were precomputed.
rows_ : ndarray of shape (n_distinct, n_features)
    The distinct rows of X. A repeated row counts once.
distinct_ : ndarray of shape (n_distinct,)
    The number of each of those rows in X.
n_neighbors_ : int
    The number of neighbours that the fit used.
""")
