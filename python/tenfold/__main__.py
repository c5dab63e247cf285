"""The `tenfold` command."""

import argparse
import math
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

import tenfold
from tenfold import _core, _files, _plans
from tenfold._file_quantiles import quantile_of_file
from tenfold._names import DOTS, FIRST_FIELD, METHODS

_PTX = 1


class _Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)
        self._negative_number_matcher = re.compile(r"-\d")  # So -1,-2 is no flag either.

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"tenfold: {message}\n")


def integers(text: str) -> tuple[int, ...]:
    return tuple(int(part) for part in text.split(",") if part)


def numbers(text: str) -> float | list[float]:
    return [float(part) for part in text.split(",") if part] if "," in text else float(text)


def _results(x: Any, arguments: argparse.Namespace) -> tuple[Any, ...]:
    op, axis, q, method = arguments.op, arguments.axis, arguments.q, arguments.method
    if op == "quantile" and q is None:
        raise ValueError("--q is missing for quantile; expected a number from 0 to 1, or several")
    if op != "quantile" and (q is not None or method is not None):
        raise ValueError(f"--q or --method is given for {op}; expected --op quantile")
    if op not in ("median", "quantile"):
        return _files.reduce_file(x, op, axis, mode=arguments.mode, skip_nan=arguments.skip_nan)
    q, method = 0.5 if q is None else q, method or "linear"
    return (quantile_of_file(x, q, axis, method=method, skip_nan=arguments.skip_nan),)


def _reduce(arguments: argparse.Namespace) -> None:
    x, output = _files.open_array(arguments.file), arguments.output
    if output not in (None, "-") and os.path.exists(output) and arguments.file.samefile(output):
        raise ValueError(f"-o is {output}, the input; expected another file")
    results = _results(x, arguments)
    if output is not None:
        return _files.save(output, results)
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
        print(*results, sep="\n")


def _plan(arguments: argparse.Namespace) -> _core.Plan:
    """Plans for an array of the given layout, whose memory is never touched."""
    dtype, shape = np.dtype(arguments.dtype), arguments.shape
    strides = arguments.strides or [math.prod(shape[a + 1 :]) for a in range(len(shape))]
    storage = np.empty(1, "c16" if dtype.itemsize == 16 else f"u{dtype.itemsize}")
    x = np.lib.stride_tricks.as_strided(
        storage, shape, [s * dtype.itemsize for s in strides], writeable=False
    ).view(dtype)
    operands = (x, x) if arguments.op in DOTS else x
    return _plans.plan(
        operands,
        arguments.op,
        arguments.axis,
        arguments.arch,
        mode=arguments.mode,
        skip_nan=arguments.skip_nan,
    )


def _compile(arguments: argparse.Namespace) -> None:
    if arguments.ptx:
        sys.stdout.write(_plan(arguments).compile(_PTX).decode())
    else:
        _plan(arguments).precompile(arguments.cache)


def _info(_: argparse.Namespace) -> None:
    try:
        devices = ", ".join(f"cuda:{i} {name}" for i, name in enumerate(_core.device_names()))
    except RuntimeError as error:
        devices = f"none ({error})"
    nvrtc = _core.nvrtc_version()
    print(f"tenfold {tenfold.__version__}")
    print(f"cpu:    {_core.instruction_sets()[0]}, {tenfold.get_num_threads()} threads")
    print(f"gpus:   {devices}")
    print(f"nvrtc:  {'not found' if nvrtc is None else f'{nvrtc // 100}.{nvrtc % 100}'}")
    print(f"cache:  {_core.cache_folder() or 'off'}")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="tenfold", description=tenfold.__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    reduce = commands.add_parser("reduce", help="reduce a .npy file of any size")
    explain = commands.add_parser("explain", help="show the plan for a shape")
    build = commands.add_parser("compile", help="compile the kernels for a shape, with no GPU")
    commands.add_parser("info", help="show devices, instruction set and cache").set_defaults(
        run=_info
    )

    reduce.set_defaults(run=_reduce)
    reduce.add_argument("file", type=Path)
    reduce.add_argument(
        "-o",
        "--output",
        help="a .npy file (.npz for two results), or - for standard output; else it is printed",
    )
    reduce.add_argument("--q", type=numbers, help="for quantile, such as 0.9 or 0.25,0.75")
    reduce.add_argument("--method", choices=METHODS, help="for quantile; linear by default")
    explain.set_defaults(run=lambda arguments: print(_plan(arguments).describe()))
    build.set_defaults(run=_compile)
    for command in (explain, build):
        command.add_argument("shape", type=integers, help="such as 64,1024")
        command.add_argument("--strides", type=integers, help="in elements; row-major by default")
        command.add_argument(
            "--dtype", default="float32", choices=_core.DTYPES[:FIRST_FIELD], metavar="TYPE"
        )
        command.add_argument(
            "--arch", required=command is build, help="a GPU architecture, such as sm_90"
        )
    for command in (reduce, explain, build):
        ops = [op for op in _core.OPS if op not in DOTS or command is not reduce]
        ops += ["median", "quantile"] if command is reduce else []
        command.add_argument("--op", default="sum", choices=ops, metavar="OP", help=", ".join(ops))
        command.add_argument("--axis", type=integers, help="such as 0,2; all by default")
        command.add_argument(
            "--exact", dest="mode", action="store_const", const="exact", default="deterministic"
        )
        command.add_argument("--skip-nan", action="store_true")
    destination = build.add_mutually_exclusive_group(required=True)
    destination.add_argument("--cache", type=Path, help="a folder to use as TENFOLD_CACHE_DIR")
    destination.add_argument("--ptx", action="store_true", help="print PTX")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    try:
        arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("tenfold: interrupted", file=sys.stderr)
        sys.exit(130)
    except (OSError, ValueError, TypeError, RuntimeError, OverflowError, MemoryError) as error:
        sys.exit(f"tenfold: {' '.join(str(error).split())}")


if __name__ == "__main__":
    main()
