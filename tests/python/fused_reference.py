"""The fused functions and their gradients, written plainly in long double; and how to run ours."""

import ml_dtypes
import numpy as np
from reference import draw, parts, widen

from tenfold import _eager
from tenfold._call import call
from tenfold._request import Form, Request, Settings, fused_fields, norm_fields

EPS, SMOOTHING, IGNORED = 1e-3, 0.25, -100
FUNCTIONS = ["softmax", "log_softmax", "rms_norm", "layer_norm", "cross_entropy"]


class Call:
    """One of the functions on `x`, with or without its optional arguments, and a gradient."""

    def __init__(self, name, x, axes, rng, extras=True):
        self.name, self.x = name, x
        self.axes = axes = ((axes or (0,))[0],) if name == "cross_entropy" else axes
        self.mask = self.weight = self.bias = self.labels = None
        self.smoothing = SMOOTHING if extras else 0.0
        floats = x.dtype if x.dtype.itemsize > 1 and x.dtype.kind in "fV" else "float32"
        shape = x.shape

        def broadcasting():
            return [n if rng.random() < 0.6 else 1 for n in x.shape[rng.integers(0, 2) :]]

        if "softmax" in name and extras:
            self.mask = np.asarray(rng.random(broadcasting()) < 0.8)
        if "norm" in name and extras:
            self.weight = draw(rng, broadcasting(), floats)
            self.bias = draw(rng, broadcasting(), floats) if name == "layer_norm" else None
        if name == "cross_entropy":
            shape = np.delete(x.shape, axes[0]).astype(int).tolist()
            labels = rng.integers(0, x.shape[axes[0]], shape)
            self.labels = np.where(rng.random(shape) < 0.1, IGNORED, labels).astype(np.int32)
        self.grad = draw(rng, shape, floats)

    def forward(self, device, **keywords):
        function = getattr(device, self.name)
        if "softmax" in self.name:
            return function(self.x, self.axes, where=self.mask, **keywords)
        if "norm" in self.name:
            weights = (self.weight, self.bias)[: 1 + (self.name == "layer_norm")]
            return function(self.x, *weights, axis=self.axes, eps=EPS, **keywords)
        return function(
            self.x, self.labels, axis=self.axes[0], label_smoothing=self.smoothing, **keywords
        )

    def backward(self, device, y):
        """The gradients of x, and of any weight and bias, as autograd would ask for them."""
        results = device.get(call(self._backward_fields(device, y)))
        return parts(results)

    def backward_plan(self, device, architecture=""):
        request = Request(*self._backward_fields(device, self.x))
        return _eager.run(request._replace(form=Form(architecture=architecture)))

    def _backward_fields(self, device, y):
        op, put = f"{self.name}_backward", device.put
        if "softmax" in op:
            return fused_fields(op, put((y, self.grad)), self.axes, None, None, put(self.mask))
        if "norm" in op:
            wanted = (True, self.weight is not None, self.bias is not None)
            weights = put((self.weight, self.bias))
            return norm_fields(
                op, put((self.x, self.grad)), *weights, self.axes, EPS, wanted=wanted
            )
        inputs = put((self.x, self.labels, self.grad))
        return fused_fields(op, inputs, self.axes[0], None, None, None, Settings(self.smoothing))

    def _sum(self, terms):
        return terms.sum(self.axes, keepdims=True)

    def _mean(self, terms):
        return terms.mean(self.axes, keepdims=True)

    def _logarithms(self):
        x = widen(self.x).astype(np.longdouble)
        x = x if self.mask is None else np.where(self.mask, x, -np.inf)
        shifted = x - x.max(self.axes, keepdims=True)
        logs = shifted - np.log1p(
            self._sum(np.exp(shifted) * (shifted != 0)) + (self._sum(shifted == 0) - 1)
        )
        return logs if self.mask is None else np.where(self.mask, logs, -np.inf)

    def _target(self):
        count, labels = self.x.shape[self.axes[0]], np.expand_dims(self.labels, self.axes)
        hot = np.indices(self.x.shape)[self.axes[0]] == labels
        return (hot * (1 - self.smoothing) + np.longdouble(self.smoothing) / count) * (
            labels != IGNORED
        )

    def _unit(self):
        x = widen(self.x).astype(np.longdouble)
        for _ in range(2 * (self.name == "layer_norm")):
            x = x - self._mean(x)
        divisor = np.sqrt(self._mean(x * x) + EPS)
        return x / divisor, divisor

    def expected(self):
        """The result, and the size that its rounding errors are relative to."""
        if "norm" in self.name:
            weight, bias = (
                widen(w) if w is not None else d for w, d in ((self.weight, 1), (self.bias, 0))
            )
            unit, _ = self._unit()
            return unit * weight + bias, (abs(unit) + 1) * abs(weight) + abs(bias)
        logs = self._logarithms()
        if self.name == "softmax":
            return np.exp(logs), np.nan_to_num(np.exp(logs) * (1 - logs))
        if self.name == "cross_entropy":
            logs = -(logs * self._target()).sum(self.axes)
        return logs, abs(logs) + 1e-9

    def expected_gradients(self, y):
        """Each with its size. Those of softmax follow from the rounded `y`."""
        g = widen(self.grad)
        if "softmax" in self.name:
            kept, y = True if self.mask is None else self.mask, widen(y)
            g = g * kept
            if self.name == "softmax":
                return [(y * (g - self._sum(g * y)), y * (abs(g) + self._sum(abs(g) * y)))]
            return [(g - np.exp(y) * self._sum(g), abs(g) + np.exp(y) * self._sum(abs(g)))]
        if self.name == "cross_entropy":
            g, target, logs = np.expand_dims(g, self.axes), self._target(), self._logarithms()
            share = np.exp(logs) * self._sum(target)
            return [(g * (share - target), abs(g) * (share * (1 - logs) + target))]
        unit, divisor = self._unit()
        inner = g if self.weight is None else g * widen(self.weight)
        centred = inner - self._mean(inner) * (self.name == "layer_norm")
        size = abs(inner) + (1 + abs(unit)) * self._mean(abs(inner) * (1 + abs(unit)))
        results = [((centred - unit * self._mean(inner * unit)) / divisor, size / divisor)]
        for like, terms in ((self.weight, g * unit), (self.bias, g)):
            if like is not None:
                padded = (1,) * (g.ndim - like.ndim) + like.shape
                axes = tuple(a for a, n in enumerate(padded) if n == 1)
                results.append(
                    [t.sum(axes).reshape(like.shape) for t in (terms, abs(terms) + abs(g))]
                )
        return results

    def check(self, device):
        y = self.forward(device)
        gradients = self.backward(device, y)
        with np.errstate(all="ignore"):
            wanted = [self.expected(), *self.expected_gradients(y)]
            for which, (got, (want, size)) in enumerate(zip((y, *gradients), wanted, strict=True)):
                view = f"{self.x.dtype}{self.x.shape} {self.x.strides}"
                assert_close(got, want, size, f"{self.name} {which} of {view} {self.axes}")
        return y, *gradients


def assert_close(got, want, size, label=""):
    """Allows one rounding of the result, and a few in float32 or wider before it."""
    assert got.shape == want.shape, label
    limits = ml_dtypes.finfo(got.dtype)
    before = {2: 2.0**-20, 4: 2.0**-23, 8: 2.0**-52}[got.itemsize]
    bound = (
        float(limits.eps) / 2 * abs(want)
        + 16 * before * size
        + float(limits.smallest_subnormal)
        + 1e-37
    )
    got = widen(got)
    good = (abs(got - want) <= bound) | (got == want) | (np.isnan(got) & np.isnan(want))
    assert good.all(), f"{label}: {got[~good][:4]} for {want[~good][:4]}"
