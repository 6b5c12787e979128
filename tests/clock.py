"""The clock that the package sees under test. It counts readings, and real time does not move it.

So a limit of a microsecond has passed at the next reading, and one of a second lasts for 100,000
readings, however busy the machine is. That includes the limits that no test sets, such as those of
`explore` and of the note on an empty fit. Other libraries and other processes keep the real clock.
"""

import sys
import time
from functools import wraps

from robustreg._conic import conic
from robustreg.solvers._attempts import _TIME_OPTION

PATIENCE = 120
"""The real seconds after which a test takes a wait for a hang."""

_TICK = 1e-5

_now = 0.0


def advance(seconds):
    global _now
    _now += seconds
    return _now


def install():
    real, run = time.monotonic, conic.run

    @wraps(real)
    def monotonic():
        caller = sys._getframe(1).f_globals.get("__name__", "")
        return advance(_TICK) if caller.startswith("robustreg.") else real()

    @wraps(run)
    def run_patiently(*arguments, **options):
        # A compiled solver reads the real clock, so its own limit is left only to stop a hang.
        for name in options.keys() & _TIME_OPTION.values():
            options[name] = max(options[name], PATIENCE)
        return run(*arguments, **options)

    time.monotonic, conic.run = monotonic, run_patiently
