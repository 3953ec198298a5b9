from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.services"]

# Seeded, and with no deadline, because a test's first example may have to compile.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
