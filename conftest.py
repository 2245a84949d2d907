import os

# Without this, scikit-learn skips one of its estimator checks. SciPy reads it on import.
os.environ["SCIPY_ARRAY_API"] = "1"
# The tests run in several processes, whose idle threads would otherwise spin against each other.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
