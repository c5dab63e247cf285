"""Each way in which a GPU's blocks divide the phases of a fused function."""

import re

import numpy as np
import pytest
from devices import Device, forced
from fused_reference import Call
from reference import draw, misaligned, same_bits, spread

from tenfold._call import call
from tenfold._request import Settings, fused_fields, norm_fields

pytestmark = pytest.mark.cuda

#: The function, type, shape, axes and misalignment, and what the backward pass's plan says.
KERNELS = {
    "one leaf": ("softmax", "float16", (450, 13), (1,), 1, "1 across.*holds"),
    "short rows": ("rms_norm", "bfloat16", (70, 128), (1,), 0, "4 across.*holds.*totals"),
    "odd rows": ("log_softmax", "bfloat16", (23, 197), (1,), 0, "13 across.*holds"),
    "odd weights": ("layer_norm", "float16", (40, 27), (1,), 0, "2 across.*holds"),
    "odd classes": ("cross_entropy", "float32", (90, 5), (1,), 1, "1 across.*holds"),
    "long rows": ("layer_norm", "float32", (19, 2400), (1,), 1, "300 across.*holds.*totals"),
    "several runs": ("layer_norm", "bfloat16", (3, 9, 200), (0, 2), 1, "fused(?!.*holds)"),
    "a cluster": ("cross_entropy", "float32", (2, 9001), (1,), 0, "split 5.*holds"),
    "clusters twice": ("rms_norm", "float64", (9, 4100), (1,), 0, "split 3.*holds.*totals"),
    "columns": ("log_softmax", "float32", (2, 9, 600), (1,), 0, "fused.*line 600"),
    "too many steps": ("softmax", "float32", (3000, 40), (0,), 1, "one by one"),
}


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_fused_kernel_gives_the_bits_of_its_phases(kernel):
    name, dtype, shape, axes, offset, plan = KERNELS[kernel]
    gpu, rng = Device("cuda"), np.random.default_rng(len(kernel))
    run = Call(name, misaligned(draw(rng, shape, dtype), offset), axes, rng, extras=False)
    if "norm" in name:
        run.weight = draw(rng, shape[-1:], dtype)
        run.bias = draw(rng, shape[-1:], dtype) if name == "layer_norm" else None
    with forced(streams=True):
        assert re.search(plan, run.backward_plan(gpu).describe(), re.DOTALL)
        got = run.check(gpu)
    with forced(unfused=True):
        assert "fused" not in run.backward_plan(gpu).describe()
        y = run.forward(gpu)
        assert same_bits(got[:2], (y, run.backward(gpu, y)[0]))


def test_weight_gradients_ignore_where_the_arrays_start():
    gpu, rng = Device("cuda"), np.random.default_rng(0)
    run = Call("rms_norm", draw(rng, (70, 128), "float32"), (1,), rng, extras=False)
    run.weight = draw(rng, (128,), "float32")
    with forced(streams=True):
        assert "totals" in run.backward_plan(gpu).describe()
        want = run.backward(gpu, None)
        run.x, run.grad = misaligned(run.x, 1), misaligned(run.grad, 3)
        assert same_bits(run.backward(gpu, None), want)


def test_rows_with_gaps_between_them():
    gpu, rng = Device("cuda"), np.random.default_rng(1)
    for shape, is_held in [((40, 100), False), ((3, 2500), True)]:
        x = draw(rng, shape, "float32")[:, 1:-2]
        assert ("holds" in gpu.explain(x, "softmax")) == is_held
        assert same_bits(gpu.softmax(x), gpu.softmax(x.copy()))


def test_a_call_that_feeds_its_values_on_the_chip_needs_no_workspace():
    x = np.zeros((300, 500), np.float32)
    assert "workspace: 0 bytes" in Device("cuda").explain(x, "layer_norm")
    with forced(unfused=True):
        assert "workspace: 0 bytes" not in Device("cuda").explain(x, "layer_norm")


@pytest.mark.parametrize(("name", "shape"), [("layer_norm", (70, 128)), ("rms_norm", (9, 2400))])
def test_a_norm_hands_its_statistics_to_its_backward_pass(name, shape):
    gpu, rng = Device("cuda"), np.random.default_rng(1)
    x, grad, weight = (draw(rng, each, "float32") for each in (shape, shape, shape[1:]))

    def run(op, *inputs, **keywords):
        fields = norm_fields(op, gpu.put(inputs), gpu.put(weight), None, -1, 0.25, **keywords)
        return gpu.get(call(fields))

    y, *statistics = run(name, x, statistic_bytes=4)
    mean = x.mean(-1, keepdims=True) * (name == "layer_norm")
    want = [(((x - mean) ** 2).mean(-1, keepdims=True) + 0.25) ** -0.5, mean]
    np.testing.assert_allclose(statistics, want[: len(statistics)], 1e-5, 1e-6)
    np.testing.assert_allclose(y, (x - mean) * want[0] * weight, 1e-5, 1e-5)
    wanted = (True, True, False)
    got = run(f"{name}_backward", x, grad, *statistics, wanted=wanted, statistic_bytes=4)
    for ours, theirs in zip(got, run(f"{name}_backward", x, grad, wanted=wanted), strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-4, 1e-4)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("layer_norm", "float32"), ("rms_norm", "bfloat16"), ("cross_entropy", "bfloat16")],
)
def test_statistics_change_no_bit_of_a_gradient(name, dtype):
    gpu, rng = Device("cuda"), np.random.default_rng(3)
    x, grad = (spread(rng, (6, 300), dtype) for _ in range(2))
    x[1:4] = draw(rng, (3, 300), "float32") * [[1e37], [1e-39], [1]] + [[0], [0], [100]]
    weight, labels = gpu.put((draw(rng, (300,), dtype), np.array([5, 0, 299, -100, 7, 7])))

    def run(op, size, *inputs):
        if name == "cross_entropy":
            settings = Settings(0.1, statistic_bytes=size // 2)
            fields = fused_fields(
                op, (inputs[0], labels, *inputs[1:]), 1, None, None, None, settings
            )
        else:
            fields = norm_fields(
                op, inputs, weight, None, 1, 0, None, None, (True, True, False), size
            )
        return call(fields)

    x, grad = gpu.put((x, grad[:, 0] if name == "cross_entropy" else grad))
    y, *statistics = run(name, 8, x)
    assert same_bits(gpu.get(y), gpu.get(run(name, 0, x)))
    got = run(f"{name}_backward", 8, x, grad, *statistics)
    assert same_bits(gpu.get(got), gpu.get(run(f"{name}_backward", 0, x, grad)))


def test_a_kernel_whose_last_phase_alone_is_large():
    gpu, rng = Device("cuda"), np.random.default_rng(2)
    x, weight = draw(rng, (2048, 768), "float32"), draw(rng, (768,), "float32")
    got = gpu.layer_norm(x, weight, weight)
    assert same_bits(got[-3:], gpu.layer_norm(x[-3:], weight, weight))


@pytest.mark.parametrize(
    ("shape", "plan"),
    [((3, 2401), "152 across.*holds"), ((5, 523), "36 across.*holds"), ((400, 16_391), "split 2,")],
)
def test_rows_whose_leaves_join_in_their_lanes(shape, plan):
    """Odd lengths leave the last lanes without leaves, and put the weights out of line."""
    gpu, rng = Device("cuda"), np.random.default_rng(4)
    x, weight = spread(rng, shape, "float32"), draw(rng, shape[1:], "float32")
    with forced(streams=True):
        assert re.search(plan, gpu.explain((x, weight, weight), "layer_norm"), re.DOTALL)
        got = gpu.layer_norm(x, weight, weight, eps=0)
    wide = x.astype(float)
    want = (wide - wide.mean(1, keepdims=True)) / wide.std(1, keepdims=True) * weight + weight
    np.testing.assert_allclose(got, want, 1e-5, 1e-5)
    with forced(unfused=True):
        assert same_bits(got[-2:], gpu.layer_norm(x[-2:], weight, weight, eps=0))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "length", "dtype"),
    [
        ("softmax", 151_936, "float32"),
        ("layer_norm", 262_143, "float32"),
        ("rms_norm", 200_000, "bfloat16"),
    ],
)
def test_rows_that_only_a_cluster_beyond_the_portable_size_holds(name, length, dtype):
    gpu, rng = Device("cuda"), np.random.default_rng(5)
    run = Call(name, draw(rng, (40, length), dtype), (1,), rng, extras=False)
    if dtype == "float32":
        plan = gpu.explain(run.x, name, architecture="sm_90")
    else:  # Only with its gradient is a row so large.
        run.weight = draw(rng, (length,), dtype)
        plan = run.backward_plan(gpu, "sm_90").describe()
    assert re.search(r"split 1\d,.*holds", plan)
    got = run.check(gpu)
    with forced(unfused=True):
        y = run.forward(gpu)
        assert same_bits(got[:2], (y, run.backward(gpu, y)[0]))
