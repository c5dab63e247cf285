"""Reduces one 256 MiB tensor in several layouts, on the GPU if there is one, and checks each."""

import ctypes
import time
from typing import Any

import numpy as np

import tenfold
from tenfold import _core

LAYOUTS = [
    ("whole", (2**26,), (0,)),
    ("rows", (2**14, 4096), (1,)),
    ("columns", (2**14, 4096), (0,)),
    ("rows of 4", (2**24, 4), (1,)),
    ("batch norm", (256, 256, 32, 32), (0, 2, 3)),
]


def copy(to: Any, source: Any) -> None:
    """Copies between DLPack producers with the bare driver, so that no GPU library is needed."""
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    contents = ctypes.PYFUNCTYPE(
        ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p
    )(("PyCapsule_GetPointer", ctypes.pythonapi))
    capsules = [array.__dlpack__() for array in (to, source)]
    addresses = [ctypes.c_void_p(contents(capsule, b"dltensor")[0]) for capsule in capsules]
    size = ctypes.c_size_t((to if isinstance(to, np.ndarray) else source).nbytes)
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    driver.cuCtxSetCurrent(context)
    if driver.cuMemcpy(*addresses, size) != 0:
        raise RuntimeError("copying to or from the GPU failed")


def main() -> None:
    try:
        gpu = _core.device_names()[0]
    except RuntimeError:
        gpu = None
    print(f"float32 sums on {gpu or f'the CPU, with {tenfold.get_num_threads()} threads'}\n")
    data = np.random.default_rng(0).standard_normal(2**26, np.float32)
    for name, shape, axes in LAYOUTS:
        host = data.reshape(shape)
        want = host.sum(axes, np.float64)
        x = host
        out = got = np.empty(want.shape, np.float32)
        if gpu:
            x, out = (
                _core.device_array(0, a.shape, _core.DTYPES.index("float32")) for a in (x, got)
            )
            copy(x, host)
        times = []
        for _ in range(8):
            start = time.perf_counter()
            tenfold.sum(x, axes, out=out)
            times.append(time.perf_counter() - start)
        if gpu:
            copy(got, out)
        np.testing.assert_allclose(got, want, atol=1e-5 * np.sqrt(host.size / want.size))
        print(f"{name}: {shape} over {axes} is right, at {host.nbytes / min(times) / 1e9:.1f} GB/s")
        print(tenfold.explain(x, "sum", axes), end="\n\n")


if __name__ == "__main__":
    main()
