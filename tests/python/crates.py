"""A user's crate, with the manual's program and the example."""

import re
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[2]


def write_crate(folder):
    manual = (ROOT / "docs/rust.md").read_text()
    needs, program = re.findall(r"```(?:toml|rust)\n(.*?)```", manual, re.DOTALL)
    package = '[package]\nname = "user"\nversion = "1.0.0"\nedition = "2021"\n'
    (folder / "Cargo.toml").write_text(package + needs.replace("tenfold/rust", f"{ROOT}/rust"))
    (folder / "src/bin").mkdir(parents=True)
    (folder / "src/bin/manual.rs").write_text(program)
    shutil.copy(ROOT / "rust/examples/sumcheck.rs", folder / "src/bin")
