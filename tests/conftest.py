"""Shared set-up. This folder is on the import path, so any test can import `op_samples`."""

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
