"""ONNX's own node tests for Reduce*, ArgMax and ArgMin."""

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


def evaluate(node, x, axes=()):
    attributes = {attribute.name: get_attribute_value(attribute) for attribute in node.attribute}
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
            if others or node.op_type not in NODES:
                continue
            seen.add(node.op_type)
            for inputs, (want,) in case.data_sets:
                np.testing.assert_allclose(
                    evaluate(node, *inputs),
                    want,
                    case.rtol,
                    case.atol,
                    err_msg=case.name,
                    strict=True,
                )
    assert seen == NODES.keys()
