"""One program written for metric-learn. Only the import differs between the two libraries."""

import pickle
import sys
import time
from pathlib import Path

import numpy as np


def main(library, job, result):
    if library == "nearwise":
        from nearwise.compat import metric_learn
    else:
        import metric_learn
        from sklearn.covariance import graphical_lasso

        # Its SDML passes a start, which scikit-learn no longer takes. The problem is convex.
        metric_learn.sdml.graphical_lasso = lambda K, cov_init, **rest: graphical_lasso(K, **rest)
    name, params, arguments, options = pickle.loads(Path(job).read_bytes())
    model, seconds = getattr(metric_learn, name)(**params), []
    if hasattr(model, "random_state"):
        model.set_params(random_state=0)
    try:
        if library == "nearwise":  # This loads the kernels.
            model.fit(*arguments, **options)
        while len(seconds) < 5 and sum(seconds) < 3:
            start = time.perf_counter()
            model.fit(*arguments, **options)
            seconds.append(time.perf_counter() - start)
    except Exception as error:
        np.savez(result, error=type(error).__name__)
    else:
        np.savez(result, L=model.components_, seconds=np.median(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
