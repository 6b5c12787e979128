"""What is computed of a norm, one capability to a class. Each builds on the one before.

`Values`, `Degeneracy`, `Duality` and `Proximal` give every member a default that needs only the
norm's CVXPY form. A norm overrides those for which it has a closed form. All of them are for
bound norms, and for vectors of doubles of the length that the norm was bound to.
"""
