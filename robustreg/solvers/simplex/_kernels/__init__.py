"""The simplex method's loops, which Numba compiles. Importing any module here imports Numba.

They minimize Σ max(lowᵢ·rᵢ, highᵢ·rᵢ) with rᵢ = targetᵢ − aᵢᵀx, over p unknowns and n + 2p rows:

- Rows below n are the data. `A` holds them as its columns.
- Row n + j is the penalty on xⱼ: a unit row with target 0, and slopes of ± its price.
- Row n + p + j holds xⱼ at its starting value: a unit row that costs nothing, and never returns
  to the basis once it has left. With these, any point is a vertex.

Nothing that they return is trusted: the certificate judges it. Numba compiles a function again
for each literal that it is given, so a zero is passed as `np.int64(0)`.
"""
