"""The fenced blocks of the README and the docs, and the files that they speak of."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tensoryard as ty

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


class Sample(NamedTuple):
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def samples(*languages):
    found = []
    for page in PAGES:
        text = page.read_text()
        for block in re.finditer(r"^```(\w*).*?\n(.*?)^```$", text, re.M | re.S):
            line = text.count("\n", 0, block.start()) + 1
            found.append(Sample(page.name, line, block[1], block[2]))
    return [each for each in found if not languages or each.language in languages]


def write_models(folder):
    weights = np.random.default_rng(0).standard_normal((32, 256), np.float32)
    tensors = dict.fromkeys(["token_embd.weight", "blk.0.ffn_up.weight", "output.weight"], weights)
    for name in ["model.gguf", "gpt2-f16.gguf"]:
        ty.save(folder / name, tensors, {"llama.block_count": 1})
