import pytest

from failsoft_offline.jobs.private_redis import PrivateRedis
from tests.service.site import Site, redis_store


@pytest.fixture
def site(tmp_path, redis_server):
    """A workspace and a Redis for one test to break."""
    return Site.make(tmp_path, redis_store(redis_server))


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    with PrivateRedis() as server:
        yield Site.make(tmp_path_factory.mktemp("site"), redis_store(server))


@pytest.fixture(scope="module")
def client(shared_site):
    """A healthy service with chaos on and no snapshot, for tests that leave it so."""
    with shared_site.serving_chaos() as client:
        yield client
