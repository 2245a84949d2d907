"""Solvers: a callable and a start point in, a minimiser out."""
