import os
import signal
import tempfile

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("reference")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=15, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)

_cache = tempfile.TemporaryDirectory(prefix="tosajit-tests-")
os.environ["TOSAJIT_CACHE_DIR"] = _cache.name
