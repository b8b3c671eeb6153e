import numpy as np
import pytest


@pytest.fixture(params=range(5))
def rng(request):
    """A test that takes this runs on five seeds."""
    return np.random.default_rng(request.param)
