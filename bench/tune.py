"""Times the suite's large cases with entries of the CUDA tuning table replaced.

Each argument is one variant, such as `block_bytes=262144,prefetch=1`; `-` is the table as it is.
"""

import sys

from cases import suite
from timing import ceiling_seconds, seconds

from tenfold import _core

#: In the order of `Knob` in src/cuda/tuning.hpp.
KNOBS = [
    "block_bytes",
    "min_blocks",
    "column_bytes",
    "tile_bytes",
    "row_batch",
    "blocks_per_sm",
    "prefetch",
    "stacked_bytes",
]


def knobs_of(variant: str) -> list[int]:
    given = dict(pair.split("=") for pair in variant.split(",") if pair != "-")
    if unknown := given.keys() - KNOBS:
        raise SystemExit(f"{unknown} is unknown; expected some of {KNOBS}")
    return [int(given.get(name, 0)) for name in KNOBS]


def main(variants: list[str]) -> None:
    print(*(f"{i}: {variant}" for i, variant in enumerate(variants)), sep="\n")
    for case in suite():
        if case.group == "small":
            continue
        inputs = [case.make_input("cuda") for _ in range(2)]
        ceiling = ceiling_seconds(case.input_bytes, case.ours()(inputs[0]).nbytes, "cuda")
        scores = []
        for variant in variants:
            _core.override(knobs=knobs_of(variant))
            scores.append(ceiling / seconds(case.ours(), inputs, "cuda", budget=0.002))
        print(f"{case.name:16}", *(f"{100 * score:3.0f}" for score in scores), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
