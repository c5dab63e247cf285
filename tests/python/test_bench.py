"""The benchmark's cases, and the check that each result passes before it is timed."""

import dataclasses
import sys
from pathlib import Path

import pytest
import torch

sys.path.append(str(Path(__file__).parents[2] / "bench"))
import groups
import layers
import order
from cases import results
from check import is_right
from draw import TYPES, draw

CASES = list(draw(seed=5, count=150, mib=1))


def spoiled(part):
    """With one element off by a tenth or by one, whichever is more."""
    flat = part.flatten().clone()
    if part.dtype == torch.bool:
        flat[-1] ^= True
    else:
        value = flat[-1].item()
        wrong = value + max(1, abs(value) // 10) * (-1 if value.real > 1 else 1)
        flat[-1] = torch.tensor(wrong if abs(value) < float("inf") else 0, dtype=part.dtype)
    return flat.view(part.shape)


def test_the_cases_cover_every_operation_and_option():
    assert {case.op for case in CASES} == set(TYPES)
    options = {"none", "where", "where_broadcast", "skip_nan", "exact"}
    assert {case.option for case in CASES} == options


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_drawn_result_passes_the_check_and_a_spoiled_one_fails(case):
    torch.manual_seed(0)
    operands = case.make_operands("cpu")
    parts = results(case.ours()(operands))
    assert is_right(case, operands, parts)
    for i, part in enumerate(parts):
        assert not is_right(case, operands, (*parts[:i], spoiled(part), *parts[i + 1 :]))


@pytest.mark.parametrize("layer", layers.layers(), ids=lambda layer: layer.name)
def test_a_layers_result_passes_the_check_and_a_spoiled_one_fails(layer):
    torch.manual_seed(0)
    layer = dataclasses.replace(layer, shape=[min(extent, 50) for extent in layer.shape])
    operands = layer.operands("cpu")
    grad = torch.randn_like(results(layer.ours()(*operands))[0])
    parts = results(layers.bind(layer, layer.ours(), operands, grad)())
    assert layers.is_right(layer, operands, grad, parts)
    for i, part in enumerate(parts):
        wrong = (*parts[:i], spoiled(part), *parts[i + 1 :])
        assert not layers.is_right(layer, operands, grad, wrong)


@pytest.mark.parametrize("case", groups.select(""), ids=lambda case: case.name)
def test_a_groups_result_passes_the_check_and_a_spoiled_one_fails(case):
    torch.manual_seed(0)
    case = dataclasses.replace(case, shape=[900, *case.shape[1:]][:2], size=min(case.size, 30))
    operands = case.operands("cpu")
    result = case.ours()(operands)
    assert groups.is_right(case, operands, result)
    assert not groups.is_right(case, operands, spoiled(result))


@pytest.mark.parametrize("case", order.select(""), ids=lambda case: case.name)
def test_an_ordered_result_passes_the_check_and_a_spoiled_one_fails(case):
    torch.manual_seed(0)
    shape = [min(extent, 91) for extent in case.shape]
    case = dataclasses.replace(case, shape=shape, k=min(case.k, 20))
    x = case.operand("cpu")
    parts = results(case.ours()(x))
    assert order.is_right(case, x, parts)
    for i, part in enumerate(parts):
        assert not order.is_right(case, x, (*parts[:i], spoiled(part), *parts[i + 1 :]))
