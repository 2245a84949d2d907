import os

# Without this, scikit-learn skips one of its estimator checks. SciPy reads it on import.
os.environ["SCIPY_ARRAY_API"] = "1"
