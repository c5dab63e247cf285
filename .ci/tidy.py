"""Runs clang-tidy on all C and C++ code.

Parsing the standard library takes most of its time, so files are checked a folder at a time, each
folder as one translation unit.
"""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"


def include_flags() -> list[str]:
    flags = dict.fromkeys([f"-isystem{sys.prefix}/include"])  # For mpi.h.
    clang = subprocess.check_output(["clang++", "-print-resource-dir"], text=True).strip()
    flags[f"-idirafter{clang}/include"] = None  # For libFuzzer's header.
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        flags |= dict.fromkeys(
            word for word in words if word.startswith(("-I", "-isystem", "-DTENFOLD", "-DEMULATOR"))
        )
    return [flag.replace("-I", "-isystem", 1) if ".venv" in flag else flag for flag in flags]


def units() -> list[Path]:
    listed = subprocess.run(
        ["git", "ls-files", "*.c", "*.cpp"], cwd=ROOT, capture_output=True, text=True, check=True
    )
    alone, folders = [ROOT / "tests/emulator/intrinsics.hpp"], {}
    for path in map(Path, listed.stdout.split()):
        # Programs each have a main, and Highway's files include themselves.
        if path.parts[0] in ("bench", "examples") or path.parent.name == "kernels":
            alone.append(ROOT / path)
        else:
            folders.setdefault("-".join(path.parent.parts[:2]), []).append(ROOT / path)
    for name, paths in folders.items():
        (BUILD / f"tidy-{name}.cpp").write_text("".join(f'#include "{path}"\n' for path in paths))
    return [BUILD / f"tidy-{name}.cpp" for name in folders] + alone


def check(unit: Path) -> int:
    language = (
        ["-std=c11"]
        if unit.suffix == ".c"
        else ["-xc++", "-std=c++20", "-DHWY_COMPILE_ONLY_STATIC"]
    )
    return subprocess.call(
        [
            "clang-tidy",
            "--quiet",
            f"--config-file={ROOT}/.clang-tidy",
            unit,
            "--",
            *language,
            *include_flags(),
        ]
    )


if __name__ == "__main__":
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        sys.exit(any(list(pool.map(check, units()))))
