"""Users' tables, and the design matrices that the solvers work on."""
