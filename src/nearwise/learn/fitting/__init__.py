"""The steps of a fit: check the data, prepare a problem, solve it and store the answer."""
