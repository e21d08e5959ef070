import os
from pathlib import Path

import pytest
from hypothesis import settings

from failsoft_offline.jobs.private_redis import PrivateRedis

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"

# The developer's own settings must not reach a test, least of all their store's address.
for name in [name for name in os.environ if name.startswith("FAILSOFT_")]:
    del os.environ[name]
# Tests run side by side, and OpenMP's spinning threads would starve each other.
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real data is not in ../shared/data")
    return SHARED_DATA


@pytest.fixture
def redis_server():
    with PrivateRedis() as server:
        yield server
