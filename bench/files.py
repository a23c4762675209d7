"""Times opening files with large headers, beside the gguf and safetensors packages."""

import multiprocessing
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors

import tensoryard as ty
from bench.tables import heading, row

# About the largest in real models, and ten times that.
SIZES = [(260_000, 2_000), (2_600_000, 20_000)]

# Opens a file, and gives the number of its tensors.
Reader = Callable[[Path], int]


def with_tensoryard(path: Path) -> int:
    return len(ty.open(path))


def with_gguf(path: Path) -> int:
    return len(gguf.GGUFReader(path).tensors)


def with_safetensors(path: Path) -> int:
    file: Any = safetensors.safe_open(path, "numpy")
    return len(file.keys())


def peak_mib() -> float:
    found = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(found[0]) / 1024


def cost(read: Reader, path: Path, tensors: int) -> tuple[float, float]:
    """CPU seconds to open and close it, and the growth of the peak resident size in MiB."""
    ty.configure({"devices": "cpu"})
    ty.zeros([1])
    peak, start = peak_mib(), time.process_time()
    assert read(path) == tensors
    return time.process_time() - start, peak_mib() - peak


def cell(read: Reader, path: Path, tensors: int) -> str:
    """The median over five new processes, or fewer if they are slow."""
    costs: list[tuple[float, float]] = []
    while len(costs) < 5 and sum(seconds for seconds, _ in costs) < 1:
        with multiprocessing.get_context("spawn").Pool(1) as process:
            costs.append(process.apply(cost, (read, path, tensors)))
    seconds, mib = map(statistics.median, zip(*costs, strict=True))
    return f"{1000 * seconds:,.1f} ms, {mib:,.0f} MiB"


def write(path: Path, words: int, tensors: int) -> None:
    names = (f"model.layers.{n // 256}.mlp.experts.{n % 256}.weight" for n in range(tensors))
    vocabulary = {
        "tokenizer.ggml.tokens": [f"t{n:x}" for n in range(words)],
        "tokenizer.ggml.scores": [0.5] * words,
        "tokenizer.ggml.token_type": [1] * words,
    }
    weights = dict.fromkeys(names, np.zeros((2, 32), np.float32))
    ty.save(path, weights, vocabulary if words else None)


def main() -> None:
    heading("Opening", ["File", "Vocabulary", "Tensors", "Header", "Tensoryard", "The package"])
    with tempfile.TemporaryDirectory() as folder:
        for kind, peer in [("gguf", with_gguf), ("safetensors", with_safetensors)]:
            for words, tensors in SIZES:
                path, words = Path(folder, f"model.{kind}"), words if kind == "gguf" else 0
                write(path, words, tensors)
                header = (path.stat().st_size - 256 * tensors) / 2**20
                cells = [cell(read, path, tensors) for read in (with_tensoryard, peer)]
                row([kind, f"{words:,}", f"{tensors:,}", f"{header:.1f} MiB", *cells])


if __name__ == "__main__":
    main()
