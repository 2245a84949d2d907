"""The metric learners, one method to a file."""
