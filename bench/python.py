"""Times the Python package: small calls beside PyTorch, large ones beside C++, and a model."""

import argparse
import statistics
import tempfile
import time
import timeit
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import tensoryard as ty
import tensoryard.torch
from bench.contestants import checked_error, race
from bench.llama_files import MODEL
from bench.sweep.cases import Case
from bench.sweep.interfaces import Blocks, FromNative, FromPython

LARGE = [  # the op, x, and the format of any weights
    ("linear", torch.float32, (1, 4096), "q4_k"),
    ("linear", torch.float32, (64, 4096), "q8_0"),
    ("rms_norm", torch.bfloat16, (2048, 4096), None),
]


def seconds(statement: str, calls: int, **names: Any) -> float:
    """The median time of one call, over 21 batches."""
    return (
        statistics.median(timeit.repeat(statement, globals=names, number=calls, repeat=21)) / calls
    )


def small() -> None:
    theirs = torch.arange(8.0)
    ours, array = ty.copy(theirs), theirs.numpy()
    for label, statement, add, x in [
        ("torch.add", "add(x, x)", torch.add, theirs),
        ("PyTorch's +", "x + x", None, theirs),
        ("ty.add", "add(x, x)", ty.add, ours),
        ("Tensoryard's +", "x + x", None, ours),
        ("ty.add on PyTorch's tensors", "add(x, x)", ty.add, theirs),
        ("ty.add on NumPy's arrays", "add(x, x)", ty.add, array),
    ]:
        assert np.array_equal(np.from_dlpack(eval(statement, {"add": add, "x": x})), 2 * array)
        print(f"{label:30} {1e9 * seconds(statement, 20000, add=add, x=x):6.0f} ns")


def large() -> None:
    """Both sides read the same pages, in one process: where pages lie moves a time by 10%."""
    for op, dtype, shape, blocks in LARGE:
        x = torch.randn(shape).to(dtype)
        in_python, in_cpp = [x], [x]
        with tempfile.TemporaryDirectory() as folder:
            if blocks:
                path, size = Path(folder, "w.gguf"), (shape[1], shape[1])
                ty.save(path, {"w": ty.quantize(torch.randn(size), dtype=blocks)})
                mapped = gguf.GGUFReader(path).tensors[0].data
                in_python.append(ty.open(path)["w"])
                in_cpp.append(Blocks(blocks, size, mapped.ctypes.data))
            cpp = FromNative(Case(op, in_cpp, ty.op(op)), "cpp")
            python = FromPython(Case(op, in_python, ty.op(op)))
            checked_error(op, python.result(x), cpp.result(x).double(), 0)
            times = race({"C++": cpp, "Python": python}, rounds=201)
        cells = (f"{name} {1e6 * each:7.1f} us" for name, each in times.items())
        print(f"{op:8} {list(shape)!s:12} {blocks or '':4}", *cells, sep="   ")


def model() -> None:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    network = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.bfloat16)
    chat = [{"role": "user", "content": "Why is the sky blue?"}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    count = 48
    for dtype in ["bf16", "q8_0"]:
        if dtype != "bf16":
            ty.torch.swap(network, dtype)
        times = []
        for _ in range(4):
            start = time.perf_counter()
            tokens = network.generate(
                **prompt, min_new_tokens=count, max_new_tokens=count, do_sample=False
            )
            times.append(time.perf_counter() - start)
        speed = count / statistics.median(times[1:])
        print(f"{dtype}: {speed:.1f} tokens/s: {tokenizer.decode(tokens[0, -count:])!r}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (small, large, model)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    ty.configure({"devices": "cpu"})
    for name in [only] if only else parts:
        parts[name]()
