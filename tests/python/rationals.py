"""Results in rational arithmetic, and data that is hard on floats."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np


def rounded(value, dtype):
    limits = ml_dtypes.finfo(np.dtype(dtype))
    size = abs(value)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= Fraction(2) ** exponent > size
    ulp = Fraction(2) ** (max(exponent, limits.minexp) - limits.nmant)
    size = round(size / ulp) * ulp
    result = float(size) if size <= Fraction(float(limits.max)) else np.inf
    return -result if value < 0 else result


def rounded_root(value, dtype):
    """Every tie is a multiple of 2^-1075, so none lies between the root and what stands for it."""
    scaled = value * 4**1100
    floor = math.isqrt(math.floor(scaled))
    return rounded((floor + Fraction(floor**2 != scaled, 2)) / 2**1100, dtype)


def hard_rows(rng, dtype, length):
    limits = ml_dtypes.finfo(np.dtype(dtype))
    eps, tiny, huge = float(limits.eps), float(limits.smallest_subnormal), float(limits.max)
    rows = [
        [1, eps / 2],
        [1 + eps, eps / 2],
        [1, eps / 2, tiny],
        [1, eps / 2, -tiny],
        [-1 - eps, -eps / 2, tiny],
        [huge, huge, -huge],
        [huge, huge],
        [huge, 1, -huge],
        [tiny, tiny, tiny],
        [tiny],
        [-tiny],
        [huge, tiny, -huge],
        [3, -3],
        [0],
    ]
    half = (length - 1) // 2
    for _ in range(6):
        spread = np.ldexp(
            rng.uniform(-1, 1, length),
            rng.integers(limits.minexp - limits.nmant, limits.maxexp - 1, length),
        )
        normal = rng.standard_normal(length)
        rows += [
            spread,
            [*spread[:half], *-spread[:half]],
            [*spread[:half], *-spread[:half], normal[0]],
            normal,
            normal - normal.mean(),
        ]
    return np.array(
        [rng.permutation(np.pad(np.array(row, float), (0, length - len(row)))) for row in rows]
    ).astype(np.dtype(dtype))
