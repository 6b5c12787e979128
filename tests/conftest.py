import signal

from hypothesis import HealthCheck, settings

from tests import clock

clock.install()

# The same examples on every run and every machine, and no failure for being slow.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell starts background jobs with Ctrl-C ignored, which the tests of interruption need back.
signal.signal(signal.SIGINT, signal.default_int_handler)
