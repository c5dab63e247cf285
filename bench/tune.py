"""Scores cases on the GPU with entries of the tuning table, or the kernel family, replaced.

Each variant is like `block_bytes=262144,family=tiles`; `-` is the table as it is.
"""

import argparse
import multiprocessing
import re

import numpy as np
from cases import Case, suite, sweep
from timing import ceiling_seconds, graph_seconds, seconds

from tenfold import _core, _forms

#: In the order of `Knob` in src/cuda/tuning.hpp.
KNOBS = [
    "block_bytes",
    "min_blocks",
    "column_bytes",
    "tile_bytes",
    "row_batch",
    "blocks_per_sm",
    "round_bytes",
    "piece_bytes",
    "lead_bytes",
]
FAMILIES = ["", "rows", "columns", "tiles", "general"]


def choose(variant: str) -> None:
    given = dict(pair.split("=") for pair in variant.split(",") if pair != "-")
    family = FAMILIES.index(given.pop("family", ""))
    if unknown := given.keys() - KNOBS:
        raise SystemExit(f"{unknown} is unknown; expected family or some of {KNOBS}")
    _core.override(family, knobs=[int(given.get(name, 0)) for name in KNOBS])


def plan(case: Case, variant: str, mode: str) -> _core.Plan:
    choose(variant)
    dtype = np.dtype(case.dtype)
    words = np.empty(1, f"V{dtype.itemsize}")
    strides = [stride * dtype.itemsize for stride in case.strides]
    x = np.lib.stride_tricks.as_strided(words, case.shape, strides).view(dtype)
    return _forms.plan(x, case.function_name, case.axes, "sm_90", mode=mode)


def precompile(case: Case, variant: str, mode: str) -> None:
    plan(case, variant, mode).precompile(_core.cache_folder())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="+")
    parser.add_argument("--cases", default="^[^ ]*$", help="a regular expression for their names")
    parser.add_argument("--exact", action="store_true", help="adds exact mode's scores")
    arguments = parser.parse_args()
    runs = [
        (case, mode)
        for case in [*suite(), *sweep()]
        for mode in ("deterministic", "exact")
        if re.search(arguments.cases, case.name)
        and (mode != "exact" or (arguments.exact and case.has_exact_mode))
    ]
    jobs = [(case, variant, mode) for case, mode in runs for variant in arguments.variants]
    with multiprocessing.Pool() as pool:
        pool.starmap(precompile, {plan(*job).compile(0): job for job in jobs}.values(), 1)

    print(*(f"{i}: {variant}" for i, variant in enumerate(arguments.variants)), sep="\n")
    for case, mode in runs:
        inputs, function = [case.make_input("cuda") for _ in range(2)], case.ours(mode)
        scores = []
        for variant in arguments.variants:
            choose(variant)
            result = function(inputs[0])
            if case.group == "small":  # Microseconds in a graph.
                scores.append(f"{1e6 * graph_seconds(function, inputs):4.1f}")
            else:
                ceiling = ceiling_seconds(case.input_bytes, result.nbytes, "cuda")
                scores.append(f"{100 * ceiling / seconds(function, inputs, 'cuda', 0.002):3.0f}")
        remarks = ["exact"] * (mode == "exact") + ["WRONG"] * (not case.is_right(inputs[0], result))
        print(f"{case.name:24}", *scores, *remarks, flush=True)


if __name__ == "__main__":
    main()
