"""Measures tenfold against the ceiling and its peers. Prints a table and writes JSON."""

import argparse
import json
import os
import re
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import fused
import groups
import layers
import order
import torch
import weights
from cases import Case, as_numpy, results, suite, sweep
from check import is_right
from draw import draw
from peers import CAPTURABLE, EXACT_PEERS, PEERS, serves, under_jit
from plans import plan, precompile
from sections import Row, by_section
from timing import Function, ceiling_seconds, graph_seconds, lone_seconds, seconds

import tenfold

_PARTS = (
    "suite",
    "exact",
    "jit",
    "weights",
    "fused",
    "sweep",
    "layers",
    "lengths",
    "groups",
    "order",
)


def measure(
    case: Case, device: str, peers: list[str], exact: bool, alone: bool, jit: bool = False
) -> Row:
    def timed(
        function: Function, inputs: Sequence[Any], budget: float = 0.02, compiles: bool = True
    ) -> float:
        if alone:
            return lone_seconds(function, inputs)
        return seconds(function, inputs, device, budget, compiles)

    tensors = [case.make_operands(device) for _ in range(2)]
    result = case.ours()(tensors[0])
    row: Row = {
        "name": case.name,
        "group": case.group,
        "dtype": case.dtype,
        "bytes": case.input_bytes,
        "peers": {},
    }
    if not is_right(case, tensors[0], result):
        return row | {"tenfold": None}
    description = plan(case, "sm_90" if device == "cuda" else None).describe()
    row["plan"] = description.split("kernel:")[1].split("\n")[0].strip()
    ours = tensors if device == "cuda" else [as_numpy(x) for x in tensors]
    row["tenfold"] = timed(case.ours(), ours, 0.005 if case.group == "sweep" else 0.02)
    graphs = case.group == "small" and device == "cuda"
    if graphs:
        row["graph"] = {"tenfold": graph_seconds(case.ours(), ours)}
    if exact and case.has_exact_mode:
        if not is_right(case, tensors[0], case.exactly().ours()(tensors[0])):
            return row | {"tenfold": None}
        row["exact"] = timed(case.exactly().ours(), ours)
        if graphs:
            row["exact_graph"] = graph_seconds(case.exactly().ours(), ours)
        name, peer = EXACT_PEERS[device]
        if contender := peer(case, tensors):
            row["exact_peers"] = {name: timed(*contender, compiles=False)}
    if jit and (contender := under_jit(case, tensors)):
        row["jit"] = timed(*contender, 0.1)
    for name in filter(lambda name: serves(name, case), peers):
        try:
            if contender := PEERS[device][name](case, tensors):
                budget = 0.1 if (device, name) == ("cuda", "JAX") else 0.02
                row["peers"][name] = timed(*contender, budget, name != "NumPy")
                if graphs and name in CAPTURABLE:
                    row["graph"][name] = graph_seconds(*contender)
        except Exception as error:
            row.setdefault("refused", {})[name] = repr(error)[:200]
    written = sum(part.nbytes for part in results(result))
    ceiling = ceiling_seconds(case.input_bytes, written, device, alone)
    return row | {"ceiling": min([ceiling, *row["peers"].values()])}


def show(row: Row) -> None:
    if row["tenfold"] is None:
        print(f"{row['name']:32} WRONG", flush=True)
        return
    time = row["tenfold"]
    text = f"{row['name']:32} {time * 1e6:9.1f} us {row['bytes'] / time / 1e9:7.1f} GB/s"
    text += f" {row['ceiling'] / time:5.0%}"
    if "exact" in row:
        text += f"  exact {row['exact'] / row['tenfold']:.2f}x"
    if "exact_graph" in row:
        text += f", {row['exact_graph'] / row['graph']['tenfold']:.2f}x in a graph"
    if "jit" in row:
        text += f"  under jit {row['ceiling'] / row['jit']:4.0%}"
    if row["peers"]:
        name, best = min(row["peers"].items(), key=lambda item: item[1])
        text += f"  best peer {row['ceiling'] / best:4.0%} {name}"
    if "graph" in row:
        text += "  in a graph: " + ", ".join(
            f"{name} {time * 1e6:.1f}" for name, time in row["graph"].items()
        )
    print(text, flush=True)


def summarise(section: str, rows: list[Row]) -> None:
    scores = [row["ceiling"] / row["tenfold"] for row in rows]
    text = f"{section}: {len(rows)} cases, mean {statistics.geometric_mean(scores):.1%} of the "
    text += f"ceiling, worst {min(scores):.1%}, {sum(score < 0.8 for score in scores)} under 80%"
    gains = [min(row["peers"].values()) / row["tenfold"] for row in rows if row["peers"]]
    if gains:
        text += f"; on {len(gains)} with a peer, mean {statistics.geometric_mean(gains):.2f} "
        text += f"times the best one's speed, worst {min(gains):.2f}"
    print(text)


def machine(device: str) -> str:
    if device == "cuda":
        return str(torch.cuda.get_device_name())
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else 'CPU'}, {tenfold.get_num_threads()} threads"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    # Unlike `is_available`, counting the devices leaves CUDA unstarted, so that workers can fork.
    parser.add_argument(
        "--device", choices=PEERS, default="cuda" if torch.cuda.device_count() else "cpu"
    )
    parser.add_argument(
        "--parts",
        nargs="*",
        choices=_PARTS,
        default=["suite"],
    )
    parser.add_argument(
        "--draw",
        nargs=3,
        type=json.loads,
        metavar=("SEED", "COUNT", "MIB"),
        help="in the suite's place",
    )
    parser.add_argument("--alone", action="store_true", help="times each call on a cold cache")
    parser.add_argument("--peers", nargs="*", help="by default, all that the device has")
    parser.add_argument("--cases", default="", help="a regular expression for the names to run")
    parser.add_argument("--instruction-set", choices=tenfold._core.instruction_sets(), default="")
    parser.add_argument("--output", type=Path, default=Path("build/bench.json"))
    arguments = parser.parse_args()
    device, exact = arguments.device, "exact" in arguments.parts
    if arguments.alone and not (arguments.draw and device == "cuda"):
        parser.error("--alone needs --draw and --device cuda")
    peers = list(PEERS[device]) if arguments.peers is None else arguments.peers
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["JAX_PLATFORMS"] = device
    torch.set_num_threads(tenfold.get_num_threads())
    torch.manual_seed(0)
    tenfold._core.override(instruction_set=arguments.instruction_set)

    rows: list[Row] = []

    def record(row: Row) -> None:
        rows.append(row)
        show(row)
        report = {
            "device": device,
            "machine": machine(device),
            "torch": torch.__version__,
            "draw": arguments.draw,
            "alone": arguments.alone,
            "rows": rows,
        }
        arguments.output.write_text(
            json.dumps(report, separators=(",", ":")).replace('{"name"', '\n{"name"') + "\n"
        )

    cases = [
        *(
            draw(*arguments.draw)
            if arguments.draw
            else suite()
            if "suite" in arguments.parts
            else []
        ),
        *(sweep() if "sweep" in arguments.parts else []),
    ]
    cases = [case for case in cases if re.search(arguments.cases, case.name)]
    chosen = layers.select(arguments.parts, arguments.cases)
    grouped = groups.select(arguments.cases) if "groups" in arguments.parts else []
    ordered = order.select(arguments.cases) if "order" in arguments.parts else []
    if device == "cuda":
        order.precompile(ordered)
        layers.precompile(chosen)
        groups.precompile(grouped)
        precompile([*cases, *(case.exactly() for case in cases if exact and case.has_exact_mode)])
    print(machine(device))
    for case in cases:
        record(measure(case, device, peers, exact, arguments.alone, "jit" in arguments.parts))
    for row in (
        fused.measure(device, "torch.compile" in peers) if "fused" in arguments.parts else ()
    ):
        record(row)
    for case in weights.select(arguments.cases) if "weights" in arguments.parts else []:
        for row in weights.measure(case, device):
            record(row)
    for layer in chosen:
        record(layers.measure(layer, device, peers))
    for row in (row for case in grouped for row in groups.measure(case, device, peers)):
        record(row)
    for each in ordered:
        record(order.measure(each, device, peers))
    if any(row["tenfold"] is None for row in rows):
        raise SystemExit("some results were wrong")
    for section, own in by_section(rows).items():
        summarise(section, own)


if __name__ == "__main__":
    main()
