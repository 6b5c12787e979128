"""Convex sets as conic matrices, and the calls to CVXPY and its solvers."""
