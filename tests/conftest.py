import pytest
import sklearn

from .helpers import CONFIGURATIONS, logistic_data


@pytest.fixture
def data():
    return logistic_data()[:2]


@pytest.fixture(params=CONFIGURATIONS)
def options(request):
    return CONFIGURATIONS[request.param]


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.fixture(scope="session")
def dask_client():
    """A cluster of two worker processes on loopback."""
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client
