"""Draws docs/performance.md's tables and charts from the JSON in bench/results/."""

import json
import re
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from sections import Row, by_section

RESULTS = Path(__file__).with_name("results")
DOCS = Path(__file__).parents[1] / "docs"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def score(row: Row, time: float | None) -> str:
    return "" if time is None else f"{row['ceiling'] / time:.0%}"


def mean(values: Iterable[float], form: str) -> str:
    return format(statistics.geometric_mean(values), form)


def exact_table(rows: list[Row]) -> str:
    """Times as multiples of the default mode's."""
    peers = list(dict.fromkeys(name for row in rows for name in row.get("exact_peers", ())))

    def line(row: Row) -> list[str]:
        times = [row["exact"], *(row.get("exact_peers", {}).get(name) for name in peers)]
        return [row["name"], *(f"{time / row['tenfold']:.2f}x" if time else "" for time in times)]

    def summary(name: str, single: bool) -> list[str]:
        chosen = [row for row in rows if (row["dtype"] == "float32") == single]
        costs = (row["exact"] / row["tenfold"] for row in chosen)
        return [f"Mean, {name}", f"{mean(costs, '.3f')}x", *[""] * len(peers)]

    means = [summary("float32", True), summary("other types", False)] if "dtype" in rows[0] else []
    return table(["Case", "Exact mode", *peers], [*map(line, rows), *means])


def large_table(rows: list[Row]) -> str:
    peers = list(dict.fromkeys(name for row in rows for name in row["peers"]))

    def line(row: Row) -> list[str]:
        marks = {
            name: "**" if time * 1.03 < row["tenfold"] else ""
            for name, time in row["peers"].items()
        }
        others = [
            f"{marks.get(name, '')}{score(row, row['peers'].get(name))}{marks.get(name, '')}"
            for name in peers
        ]
        return [
            row["name"],
            f"{row['bytes'] / row['tenfold'] / 1e9:.0f}",
            score(row, row["tenfold"]),
            *others,
        ]

    means = [
        mean((row["ceiling"] / row["peers"][name] for row in rows if name in row["peers"]), ".0%")
        for name in peers
    ]
    ours = mean((row["ceiling"] / row["tenfold"] for row in rows), ".1%")
    return table(
        ["Case", "GB/s", "tenfold", *peers], [*map(line, rows), ["Mean", "", ours, *means]]
    )


def small_table(rows: list[Row]) -> str:
    """In microseconds. A GPU's calls are compared with PyTorch's, and a CPU's with every peer's."""
    graphs = "graph" in rows[0]
    peers = ["PyTorch"] if graphs else list(rows[0]["peers"])

    def line(row: Row) -> list[str]:
        times = [row["tenfold"], *(row["peers"][name] for name in peers)]
        if graph := dict(row.get("graph", {})):
            times += [graph.pop("tenfold"), min(graph.values())]
        return [row["name"], *(f"{time * 1e6:.1f}" for time in times)]

    in_graph = ["tenfold in a graph", "Best peer in a graph"] if graphs else []
    return table(["Case", "tenfold", *peers, *in_graph], map(line, rows))


def draw_suite(rows: list[Row], machine: str, path: Path) -> None:
    figure = Figure(figsize=(11, 4), layout="constrained")
    axes = figure.subplots()
    names = [row["name"] for row in rows]
    axes.bar(
        names,
        [100 * row["ceiling"] / row["tenfold"] for row in rows],
        color="#4c8fd0",
        label="tenfold",
    )
    axes.plot(
        names,
        [100 * row["ceiling"] / min(row["peers"].values()) for row in rows],
        "kd",
        label="best peer on each case",
    )
    served = [row for row in rows if "PyTorch" in row["peers"]]
    axes.plot(
        [row["name"] for row in served],
        [100 * row["ceiling"] / row["peers"]["PyTorch"] for row in served],
        "o",
        color="#f08c28",
        markeredgecolor="white",
        label="PyTorch",
    )
    axes.set(title=machine, ylabel="% of the memory ceiling", xlim=(-1, len(rows)))
    axes.tick_params("x", rotation=90, labelsize=8)
    figure.legend(loc="outside upper right", ncols=3)
    figure.savefig(path, dpi=90)


def draw_sweep(rows: list[Row], path: Path) -> None:
    scores = {
        tuple(row["name"].replace(" x", "").split()): 100 * row["ceiling"] / row["tenfold"]
        for row in rows
    }
    dtypes, lengths, inners = (list(dict.fromkeys(key[i] for key in scores)) for i in range(3))
    figure = Figure(figsize=(13, 4.4), layout="constrained")
    for axes, dtype in zip(figure.subplots(1, len(dtypes)), dtypes, strict=True):
        grid = [
            [scores.get((dtype, length, inner), float("nan")) for length in lengths]
            for inner in inners
        ]
        axes.imshow(grid, cmap="RdYlGn", vmin=40, vmax=100)
        for (name, length, inner), value in scores.items():
            if name == dtype:
                axes.text(
                    lengths.index(length),
                    inners.index(inner),
                    f"{value:.0f}",
                    ha="center",
                    va="center",
                    size=8,
                )
        axes.set_xticks(range(len(lengths)), lengths, rotation=90)
        axes.set_yticks(range(len(inners)), inners)
        axes.set(title=f"{dtype}: % of the ceiling", xlabel="length", ylabel="inner")
    figure.savefig(path, dpi=80)


def drawn_scores(rows: list[Row]) -> dict[str, list[float]]:
    """PyTorch has no plain call for some of the cases, and may have been left out."""
    served = [row for row in rows if "PyTorch" in row["peers"]]
    return {
        "tenfold": [row["ceiling"] / row["tenfold"] for row in rows],
        "PyTorch": [row["ceiling"] / row["peers"]["PyTorch"] for row in served],
    }


def drawn_table(draws: dict[str, list[Row]]) -> str:
    def line(title: str, rows: list[Row]) -> list[str]:
        ours, theirs = drawn_scores(rows).values()
        behind = [row["tenfold"] / time for row in rows for time in row["peers"].values()]
        return [
            title,
            mean(ours, ".1%"),
            *(str(sum(each < limit for each in ours)) for limit in (0.8, 0.5)),
            f"{min(ours):.0%}",
            f"{mean(theirs, '.0%')} on {len(theirs)}" if theirs else "not run",
            str(sum(ratio > 1.03 for ratio in behind)) if theirs else "",
        ]

    return table(
        ["Draw", "Mean", "Under 80%", "Under 50%", "Worst", "PyTorch", "PyTorch is 3% faster"],
        (line(*each) for each in draws.items()),
    )


def draw_distributions(draws: dict[str, list[Row]], path: Path) -> None:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    panels = figure.subplots(1, len(draws), sharey=True, squeeze=False)[0]
    for axes, (title, rows) in zip(panels, draws.items(), strict=True):
        for (name, scores), color in zip(drawn_scores(rows).items(), ("#4c8fd0", "k"), strict=True):
            shares = [100 * (i + 0.5) / len(scores) for i in range(len(scores))]
            label = name if scores else None
            axes.plot(shares, [100 * each for each in sorted(scores)], color=color, label=label)
        axes.set(title=title, xlabel="% of the cases, slowest first", xlim=(0, 100), ylim=(0, 110))
        axes.grid(alpha=0.3)
    panels[0].set(ylabel="% of the memory ceiling")
    panels[0].legend(loc="lower right")
    figure.savefig(path, dpi=90)


def main() -> None:
    sections = {}
    draws: dict[str, dict[str, list[Row]]] = {}
    machines: dict[tuple[str, str], list[Row]] = {}
    for path in sorted(RESULTS.glob("*.json")):
        report = json.loads(path.read_text())
        if drawn := report.get("draw"):
            title = (
                "{1} cases of {2} MiB, seed {0}".format(*drawn) + ", each alone" * report["alone"]
            )
            draws.setdefault(report["device"], {})[title] = report["rows"]
        else:
            machines.setdefault((report["device"], report["machine"]), []).extend(report["rows"])
    for (device, machine), measured in machines.items():
        groups = by_section(row for row in measured if row["tenfold"])
        for name in groups.keys() & {"large", "fused", "layers", "groups", "order"}:
            sections[f"{device} {name}"] = large_table(groups[name])
        for name, section in (("large", "exact"), ("hostile", "hostile")):
            if rows := [row for row in groups.get(name, []) if "exact" in row]:
                sections[f"{device} {section}"] = exact_table(rows)
        if "large" in groups:
            draw_suite(groups["large"], machine, DOCS / f"suite-{device}.png")
        for name in groups.keys() & {"small", "decoding"}:
            sections[f"{device} {name}"] = small_table(groups[name])
        if "sweep" in groups:
            draw_sweep(groups["sweep"], DOCS / f"sweep-{device}.png")
    for device, by_title in draws.items():
        sections[f"{device} draws"] = drawn_table(by_title)
        draw_distributions(by_title, DOCS / f"draws-{device}.png")
    page = DOCS / "performance.md"
    page.write_text(
        re.sub(
            r"(<!-- ([a-z ]+) -->\n).*?(<!-- end -->)",
            lambda m: f"{m[1]}{sections[m[2]]}\n{m[3]}",
            page.read_text(),
            flags=re.DOTALL,
        )
    )


if __name__ == "__main__":
    main()
