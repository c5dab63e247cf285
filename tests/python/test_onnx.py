"""ONNX's own node tests for the reductions, the fused functions, top-k and scans."""

import warnings
from functools import partial

import numpy as np
from onnx.backend.test.case.node import collect_testcases
from onnx.helper import get_attribute_value


def extreme(op, device, x, axis, **keywords):
    low, high = (
        (False, True)
        if x.dtype == bool
        else (-np.inf, np.inf)
        if x.dtype.kind == "f"
        else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    )
    return device.reduce(x, op, axis, initial=low if op == "max" else high, **keywords)


def plain(name, device, *arguments, **keywords):
    return getattr(device, name)(*arguments, **keywords)


NODES = {
    "ReduceSum": partial(plain, "sum"),
    "ReduceProd": partial(plain, "prod"),
    "ReduceMean": partial(plain, "mean"),
    "ReduceMin": partial(extreme, "min"),
    "ReduceMax": partial(extreme, "max"),
    "ReduceL1": partial(plain, "vector_norm", ord=1),
    "ReduceL2": partial(plain, "vector_norm"),
    "ReduceLogSumExp": partial(plain, "logsumexp"),
    "ReduceLogSum": lambda device, *a, **k: np.log(device.sum(*a, **k)),
    "ReduceSumSquare": lambda device, x, *a, **k: device.vecdot(x, x, *a, **k),
    "ArgMax": partial(plain, "argmax"),
    "ArgMin": partial(plain, "argmin"),
}


def norm(name, device, x, *weights, axis=-1, epsilon=1e-5):
    return plain(name, device, x, *weights, axis=tuple(range(axis % x.ndim, x.ndim)), eps=epsilon)


def loss(device, logits, labels, weights=None, ignore_index=-100, reduction=b"mean"):
    """The classes' weights and the final reduction are a caller's own steps."""
    counted = labels != ignore_index
    shares = counted if weights is None else counted * weights[labels * counted]
    losses = device.cross_entropy(logits, labels, axis=1, ignore_index=ignore_index) * shares
    if reduction != b"none":
        losses = np.sum(losses) / (np.sum(shares) if reduction == b"mean" else 1)
    return losses.astype(logits.dtype)


def top_k(device, x, k, axis=-1, largest=1, sorted=1):
    return device.top_k(x, k.item(), axis, largest=largest, sorted=sorted)


def scan(device, x, axis, exclusive=0, reverse=0):
    axis = axis.item()
    sums = device.cumulative_sum(x, axis, dtype=x.dtype, include_initial=exclusive, reverse=reverse)
    return np.delete(sums, 0 if reverse else -1, axis) if exclusive else sums


OTHERS = {
    "Softmax": partial(plain, "softmax"),
    "LogSoftmax": partial(plain, "log_softmax"),
    "LayerNormalization": partial(norm, "layer_norm"),
    "RMSNormalization": partial(norm, "rms_norm"),
    "SoftmaxCrossEntropyLoss": loss,
    "TopK": top_k,
    "CumSum": scan,
}


def evaluate(device, node, inputs):
    """The node's first output, or a tuple of all."""
    attributes = {attribute.name: get_attribute_value(attribute) for attribute in node.attribute}
    if node.op_type in OTHERS:
        return OTHERS[node.op_type](device, *inputs, **attributes)
    x, axes, *_ = *inputs, ()
    function, keepdims = partial(NODES[node.op_type], device), attributes.get("keepdims", 1)
    if node.op_type.startswith("Arg"):
        axis = attributes.get("axis", 0)
        if attributes.get("select_last_index"):
            return x.shape[axis] - 1 - function(np.flip(x, axis), axis, keepdims=keepdims)
        return function(x, axis, keepdims=keepdims)
    axes = tuple(attributes.get("axes", axes))
    return function(
        x, axes if axes or attributes.get("noop_with_empty_axes") else None, keepdims=keepdims
    )


def test_node_cases(hardware):
    seen = set()
    with warnings.catch_warnings(action="ignore"):
        for case in collect_testcases():
            node, *others = case.model.graph.node
            if others or node.op_type not in NODES | OTHERS:
                continue
            seen.add(node.op_type)
            for inputs, outputs in case.data_sets:
                got = evaluate(hardware, node, inputs)
                for part, want in zip(got if type(got) is tuple else [got], outputs, strict=False):
                    np.testing.assert_allclose(
                        part, want, case.rtol, case.atol, err_msg=case.name, strict=True
                    )
    assert seen == NODES.keys() | OTHERS.keys()
