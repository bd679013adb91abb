import os

import pytest
from hypothesis import HealthCheck, settings

from support.homes import home_variables
from support.kernels import Kernel
from support.served import serving
from support.servers import JupyterServer

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    for name in list(os.environ):
        if name.startswith(("JUPYTER_", "JPY_", "PYTHONDONTWRITEBYTECODE")):
            del os.environ[name]


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty home, with Jupyter's folders in it, for this process and those that it starts."""
    folder = tmp_path / "home of Zoë"
    for name, value in home_variables(folder).items():
        monkeypatch.setenv(name, value)
    return folder


@pytest.fixture
def start_kernel(home):
    """Starts real kernels, each as the notebook `name` in `home`."""
    started = []

    def start(name="analysis.ipynb", **options):
        started.append(Kernel(home, name, **options))
        return started[-1]

    yield start
    for kernel in started:
        kernel.close()


@pytest.fixture
def kernel(start_kernel):
    return start_kernel()


@pytest.fixture
def start_jupyter(home):
    """Starts real Jupyter Servers whose root is `home`."""
    started = []

    def start(*arguments, **options):
        started.append(JupyterServer(home, *arguments, **options))
        return started[-1]

    yield start
    for server in started:
        server.close()


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def _served(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("home")) as served:
        yield served


@pytest.fixture
def served(_served):
    """The module's serving kernel and its host, with nothing defined or served."""
    return _served.reset()
