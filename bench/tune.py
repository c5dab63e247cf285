"""Scores cases on the GPU with entries of the tuning table, or the kernel family, replaced.

Each variant is like `block_bytes=262144,family=tiles`; `-` is the table as it is.
"""

import argparse
import re
from typing import Any

import groups
import layers
import order
from cases import results, suite, sweep
from check import is_right
from draw import draw
from plans import choose, precompile
from timing import ceiling_seconds, graph_seconds, lone_seconds, seconds


def score_each(part: Any, chosen: list[Any], variants: list[str]) -> None:
    """`part` is the module of the cases."""
    part.precompile(chosen, variants)
    for case in chosen:
        scores = []
        for variant in variants:
            choose(variant)
            row = part.measure(case, "cuda", [])
            if row["tenfold"] is None:
                scores.append("WRONG")
            elif "graph" in row:  # Microseconds from Python, and in a graph.
                scores.append(f"{1e6 * row['tenfold']:.1f}/{1e6 * row['graph']['tenfold']:.2f}")
            else:
                scores.append(f"{100 * row['ceiling'] / row['tenfold']:3.0f}")
        print(f"{case.name:32}", *scores, flush=True)


def score_groups(names: str, variants: list[str]) -> None:
    chosen = groups.select(names)
    groups.precompile(chosen, variants)
    for case in chosen:
        scores = []
        for variant in variants:
            choose(variant)
            times = [
                (row.get("ceiling"), row.get("graph", row)["tenfold"])
                for row in groups.measure(case, "cuda", [])
            ]
            scores.append("/".join(f"{100 * c / t:3.0f}" if c else "WRONG" for c, t in times))
        print(f"{case.name:32}", *scores, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="+")
    parser.add_argument("--cases", default="^[^ ]*$", help="a regular expression for their names")
    parser.add_argument("--draw", nargs=3, type=int, metavar=("SEED", "COUNT", "MIB"))
    parser.add_argument("--alone", action="store_true", help="times each call on a cold cache")
    parser.add_argument("--exact", action="store_true", help="adds exact mode's scores")
    parser.add_argument("--layers", action="store_true", help="takes softmax and the norms instead")
    parser.add_argument("--groups", action="store_true", help="takes the groups instead")
    parser.add_argument("--order", action="store_true", help="takes selection and scans instead")
    arguments = parser.parse_args()
    print(*(f"{i}: {variant}" for i, variant in enumerate(arguments.variants)), sep="\n")
    if arguments.layers:
        chosen = layers.select(["layers", "lengths"], arguments.cases)
        return score_each(layers, chosen, arguments.variants)
    if arguments.order:
        return score_each(order, order.select(arguments.cases), arguments.variants)
    if arguments.groups:
        return score_groups(arguments.cases, arguments.variants)
    cases = [
        twin
        for case in (draw(*arguments.draw) if arguments.draw else [*suite(), *sweep()])
        for twin in ([case, case.exactly()] if arguments.exact and case.has_exact_mode else [case])
        if re.search(arguments.cases, case.name)
    ]
    precompile(cases, arguments.variants)
    for case in cases:
        inputs, function = [case.make_operands("cuda") for _ in range(2)], case.ours()
        scores = []
        for variant in arguments.variants:
            choose(variant)
            result = function(inputs[0])
            if case.group == "small":  # Microseconds in a graph.
                scores.append(f"{1e6 * graph_seconds(function, inputs):4.1f}")
                continue
            written = sum(part.nbytes for part in results(result))
            ceiling = ceiling_seconds(case.input_bytes, written, "cuda", arguments.alone)
            if arguments.alone:
                time = lone_seconds(function, inputs)
            else:
                time = seconds(function, inputs, "cuda", 0.002)
            scores.append(f"{100 * ceiling / time:3.0f}")
        remarks = [case.option] * (case.option != "none")
        remarks += ["WRONG"] * (not is_right(case, inputs[0], result))
        print(f"{case.name:32}", *scores, *remarks, flush=True)


if __name__ == "__main__":
    main()
