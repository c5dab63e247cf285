"""Area-weighted monthly means of a gridded field with gaps, with the same bits for any chunks."""

import numpy as np
import xarray as xr

import tenfold

rng = np.random.default_rng(0)
days = np.arange("2025-01-01", "2026-01-01", dtype="datetime64[D]")
latitudes = np.linspace(-87.5, 87.5, 36)
area = np.cos(np.radians(latitudes))[:, None]
kelvin = (250 + 50 * area + 5 * rng.standard_normal((365, 36, 72))).astype(np.float32)
kelvin[rng.random(kelvin.shape) < 0.3 + 0.5 * area] = np.nan  # Clouds hide most of the tropics.
field = xr.DataArray(kelvin, {"time": days, "lat": latitudes}, ("time", "lat", "lon"))


def monthly_means(field: xr.DataArray) -> xr.DataArray:
    # A cell that is skipped takes its area with it.
    return field.groupby("time.month").reduce(
        tenfold.mean, ..., weights=area, skip_nan=True, mode="exact"
    )


in_memory = monthly_means(field)
for chunks in ({"time": 100}, {"time": 20, "lat": 25, "lon": 40}):
    lazy = monthly_means(field.chunk(chunks))
    assert lazy.chunks is not None
    assert lazy.compute().data.tobytes() == in_memory.data.tobytes()
print(
    f"January {in_memory.item(0):.3f} K, July {in_memory.item(6):.3f} K: equal bits for any chunks"
)
