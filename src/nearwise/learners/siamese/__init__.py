"""Siamese networks. Only `estimator` and `lessons` may be imported without PyTorch."""
