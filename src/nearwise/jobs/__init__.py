"""The four jobs, each with its candidates, its measure and its estimator."""
