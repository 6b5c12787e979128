"""Inner loops that Numba compiles. Importing any module here imports Numba.

They are written as plain loops, which compile several times faster than array expressions. A call
ends after about `WORK` multiplications and can be repeated to go on, so that Ctrl-C and a deadline
are noticed. Nothing that they return is trusted: the certificates judge it.
"""
