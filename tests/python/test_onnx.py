"""ONNX's own node tests for the reductions, the fused functions, top-k and scans."""

import warnings

import numpy as np
from onnx.backend.test.case.node import collect_testcases
from onnx.helper import get_attribute_value

import tenfold


def extreme(op):
    def function(x, axis, **keywords):
        low, high = (
            (False, True)
            if x.dtype == bool
            else (-np.inf, np.inf)
            if x.dtype.kind == "f"
            else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        )
        return tenfold.reduce(x, op, axis, initial=low if op == "max" else high, **keywords)

    return function


NODES = {
    "ReduceSum": tenfold.sum,
    "ReduceProd": tenfold.prod,
    "ReduceMean": tenfold.mean,
    "ReduceMin": extreme("min"),
    "ReduceMax": extreme("max"),
    "ReduceL1": lambda *a, **k: tenfold.vector_norm(*a, ord=1, **k),
    "ReduceL2": tenfold.vector_norm,
    "ReduceLogSumExp": tenfold.logsumexp,
    "ReduceLogSum": lambda *a, **k: np.log(tenfold.sum(*a, **k)),
    "ReduceSumSquare": lambda x, *a, **k: tenfold.vecdot(x, x, *a, **k),
    "ArgMax": tenfold.argmax,
    "ArgMin": tenfold.argmin,
}


def norm(function):
    def run(x, *weights, axis=-1, epsilon=1e-5):
        return function(x, *weights, axis=tuple(range(axis % x.ndim, x.ndim)), eps=epsilon)

    return run


def loss(logits, labels, weights=None, ignore_index=-100, reduction=b"mean"):
    """The classes' weights and the final reduction are a caller's own steps."""
    counted = labels != ignore_index
    shares = counted if weights is None else counted * weights[labels * counted]
    losses = tenfold.cross_entropy(logits, labels, axis=1, ignore_index=ignore_index) * shares
    if reduction != b"none":
        losses = tenfold.sum(losses) / (tenfold.sum(shares) if reduction == b"mean" else 1)
    return losses.astype(logits.dtype)


def top_k(x, k, axis=-1, largest=1, sorted=1):
    return tenfold.top_k(x, k.item(), axis, largest=largest, sorted=sorted)


def scan(x, axis, exclusive=0, reverse=0):
    axis = axis.item()
    sums = tenfold.cumulative_sum(
        x, axis, dtype=x.dtype, include_initial=exclusive, reverse=reverse
    )
    return np.delete(sums, 0 if reverse else -1, axis) if exclusive else sums


OTHERS = {
    "Softmax": tenfold.softmax,
    "LogSoftmax": tenfold.log_softmax,
    "LayerNormalization": norm(tenfold.layer_norm),
    "RMSNormalization": norm(tenfold.rms_norm),
    "SoftmaxCrossEntropyLoss": loss,
    "TopK": top_k,
    "CumSum": scan,
}


def evaluate(node, inputs):
    """The node's first output, or a tuple of all."""
    attributes = {attribute.name: get_attribute_value(attribute) for attribute in node.attribute}
    if node.op_type in OTHERS:
        return OTHERS[node.op_type](*inputs, **attributes)
    x, axes, *_ = *inputs, ()
    function, keepdims = NODES[node.op_type], attributes.get("keepdims", 1)
    if node.op_type.startswith("Arg"):
        axis = attributes.get("axis", 0)
        if attributes.get("select_last_index"):
            return x.shape[axis] - 1 - function(np.flip(x, axis), axis, keepdims=keepdims)
        return function(x, axis, keepdims=keepdims)
    axes = tuple(attributes.get("axes", axes))
    return function(
        x, axes if axes or attributes.get("noop_with_empty_axes") else None, keepdims=keepdims
    )


def test_node_cases():
    seen = set()
    with warnings.catch_warnings(action="ignore"):
        for case in collect_testcases():
            node, *others = case.model.graph.node
            if others or node.op_type not in NODES | OTHERS:
                continue
            seen.add(node.op_type)
            for inputs, outputs in case.data_sets:
                got = evaluate(node, inputs)
                for part, want in zip(got if type(got) is tuple else [got], outputs, strict=False):
                    np.testing.assert_allclose(
                        part, want, case.rtol, case.atol, err_msg=case.name, strict=True
                    )
    assert seen == NODES.keys() | OTHERS.keys()
