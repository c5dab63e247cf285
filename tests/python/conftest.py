import pytest
from devices import Device, gpu_name
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# Importing PyTorch would load the real NVRTC in the emulator's place.
if gpu_name() == "emulator":
    _NEED_TORCH = """bench clusters dask faults fused_gradients gradients group_libraries jax
        libraries models onnx opinfo order_in_torch reference torch"""
    collect_ignore = [f"test_{name}.py" for name in _NEED_TORCH.split()]


def pytest_configure(config):
    config.addinivalue_line("markers", "cuda: runs CUDA kernels, on a GPU or on the emulator")
    config.addinivalue_line("markers", "gpu: needs a real GPU")
    config.addinivalue_line("markers", "emulator: needs the emulator's fault injection")
    config.addinivalue_line("markers", "slow: runs only with --slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("is slow, or repeats a quicker case; pass --slow")
    if item.get_closest_marker("gpu") and gpu_name() in (None, "emulator"):
        pytest.skip("needs a GPU")
    if item.get_closest_marker("emulator") and gpu_name() != "emulator":
        pytest.skip("needs the emulator, which `make test` sets up")
    if item.get_closest_marker("cuda") and gpu_name() is None:
        pytest.skip("needs a GPU, or the emulator that `make test` sets up")


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return Device(request.param)


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def hardware(request):
    """For tests too large, or with too many kernels, for the emulator."""
    return Device(request.param)


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run what takes minutes on a CPU")
