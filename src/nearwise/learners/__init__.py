"""The estimators, one method to a file, and what they share."""
