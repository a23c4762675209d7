"""Runs clang-tidy over a build tree's sources, or over those whose paths hold a given text."""

import json
import subprocess
import sys
from pathlib import Path


def is_checked(command: dict[str, str], wanted: list[str]) -> bool:
    """nvcc's flags mean nothing to clang. The host executor compiles the same CUDA sources."""
    path = Path(command["file"])
    is_ours = path.is_relative_to(Path.cwd()) and not path.is_relative_to(Path.cwd() / "build")
    is_wanted = not wanted or any(text in command["file"] for text in wanted)
    return is_ours and is_wanted and Path(command["command"].split()[0]).name != "nvcc"


def main(tree: Path, wanted: list[str]) -> int:
    commands = json.loads((tree / "compile_commands.json").read_text())
    # A file that is compiled several ways is checked once: SIMD code, in its widest form.
    last = {
        entry["file"]: entry for entry in sorted(commands, key=variant) if is_checked(entry, wanted)
    }
    database = tree / "tidy"
    database.mkdir(exist_ok=True)
    (database / "compile_commands.json").write_text(json.dumps(list(last.values())))
    tidy = [
        "run-clang-tidy-22",
        "-quiet",
        "-p",
        str(database),
        "-extra-arg=-Wno-unknown-warning-option",
    ]
    return subprocess.run(tidy, check=False).returncode


def variant(command: dict[str, str]) -> bool:
    return "TY_ISA=avx512" in command["command"]


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
