import pytest
from joblib import parallel_config


@pytest.fixture(scope="package", autouse=True)
def in_this_process():
    """Starting workers takes longer than these fits. The command's own test has them."""
    with parallel_config(backend="sequential"):
        yield
