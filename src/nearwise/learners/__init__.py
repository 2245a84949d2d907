"""The estimators, one method to a file, and their base classes."""
