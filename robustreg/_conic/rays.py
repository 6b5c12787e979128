"""The directions in which a body is unbounded: its recession cone."""

import cvxpy as cp
import numpy as np

from robustreg._conic.body import Body
from robustreg._conic.equilibration import equilibrate


def ray_form(body: Body, direction: cp.Expression) -> list[cp.Constraint]:
    """Linear constraints under which the body is unbounded along `direction`.

    They give all the rays of a polyhedron, and otherwise those that move no curved cone.
    """
    # The body's own scaling makes the rows of a distant face too small for a solver to notice.
    matrix = equilibrate(body._matrix, 0 * body._offset, body.cones, np.ones(body.size))[0]
    own, auxiliary = matrix[:, : body.size], matrix[:, body.size :]
    image = own @ (direction / body.units) + auxiliary @ cp.Variable(auxiliary.shape[1])
    is_fixed = body.cones.is_equality | body.cones.is_curved
    return [image <= 0, image[is_fixed] >= 0]
