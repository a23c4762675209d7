"""A call of every op, and the same in PyTorch, for the sweep."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


@dataclass
class Case:
    """`peer` takes the operands."""

    label: str
    operands: list[Any]
    peer: Callable[..., Any]
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def op(self) -> str:
        return self.label.split()[0]


@dataclass
class Maker:
    """Makes operands. `main` gives the ones that lie in the view under test."""

    rows: int
    columns: int
    dtype: torch.dtype
    view: str

    def plain(self, *shape: int) -> Tensor:
        return torch.randn(shape).to(self.dtype)

    def viewed(self, values: Tensor) -> Tensor:
        if self.view == "transposed":
            return values.mT.contiguous().mT
        if self.view == "stepped":
            return values.repeat_interleave(2, -1)[..., ::2]
        return values

    def main(self, *shape: int) -> Tensor:
        return self.viewed(self.plain(*(shape or (self.rows, self.columns))))

    def positive(self) -> Tensor:
        return self.viewed(self.plain(self.rows, self.columns).abs() + 0.1)


def elementwise(make: Maker) -> Iterator[Case]:
    x, y, positive = make.main(), make.plain(make.rows, make.columns), make.positive()
    renamed = {"recip": torch.reciprocal, "silu": functional.silu, "gelu": functional.gelu}
    renamed["gelu_tanh"] = lambda x: functional.gelu(x, approximate="tanh")
    unary = "neg abs sign floor ceil round square relu exp sin cos tanh erf sigmoid silu gelu"
    for op in [*unary.split(), "gelu_tanh"]:
        yield Case(op, [x], renamed.get(op) or getattr(torch, op))
    for op in ["recip", "sqrt", "rsqrt", "log"]:
        yield Case(op, [positive], renamed.get(op) or getattr(torch, op))
    binary = "add sub mul maximum minimum eq ne lt le gt ge"
    for op in binary.split():
        yield Case(op, [x, y], getattr(torch, op))
    yield Case("div", [x, y.abs() + 0.1], torch.div)
    yield Case("add of a row", [x, make.plain(make.columns)], torch.add)
    yield Case("mul by a column", [x, make.plain(make.rows, 1)], torch.mul)
    yield Case("mul by a number", [x, 0.3], torch.mul)
    yield Case("pow", [positive, y], torch.pow)
    yield Case("pow of 3", [x, 3], torch.pow)
    yield Case("where", [y > 0, x, y], torch.where)
    yield Case("clamp", [x, -0.5, 0.5], torch.clamp)
    yield Case("swiglu", [x, y], lambda gate, up: functional.silu(gate) * up)
    yield Case("geglu", [x, y], lambda gate, up: functional.gelu(gate) * up)


def modulated(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return x * (1 + scale) + shift


def normalizing(make: Maker) -> Iterator[Case]:
    x, width = make.main(), (make.columns,)
    first, second = make.plain(*width), make.plain(*width)
    yield Case("rms_norm", [x, first], lambda x, w: functional.rms_norm(x, width, w, 1e-6))
    yield Case(
        "layer_norm", [x, first, second], lambda x, w, b: functional.layer_norm(x, width, w, b)
    )
    yield Case("modulate", [x, first, second], modulated)
    yield Case(
        "norm_modulate",
        [x, first, second],
        lambda x, *rest: modulated(functional.rms_norm(x, width, eps=1e-6), *rest),
    )
    yield Case("gated_residual", [x, make.plain(*x.shape), first], lambda x, u, gate: x + u * gate)
    yield Case(
        "ada_values",
        [make.plain(2, make.columns // 2), x],
        lambda table, steps: table[:, None] + steps.unflatten(-1, table.shape).transpose(0, 1),
    )


def along(op: str, axis: int, x: Tensor, peer: Callable[..., Any], **options: Any) -> Case:
    return Case(f"{op} on axis {axis}", [x], lambda x: peer(x, axis), {"axis": axis, **options})


def by_axis(make: Maker) -> Iterator[Case]:
    x = make.main()
    renamed = {"min": torch.amin, "max": torch.amax}
    for op in ["sum", "mean", "min", "max", "argmin", "argmax"]:
        yield Case(op, [x], getattr(torch, op))
    for axis in (0, 1):
        for op in ["sum", "mean", "min", "max", "argmin", "argmax", "softmax", "cumsum"]:
            yield along(op, axis, x, renamed.get(op) or getattr(torch, op))
        yield along("sort", axis, x, torch.sort)
        yield along("topk", axis, x, lambda x, axis: torch.topk(x, 3, axis), k=3)


def indexing(make: Maker, axis: int) -> Iterator[Case]:
    x, source = make.main(), make.plain(make.rows, make.columns)
    each, order = source.argsort(axis), torch.randperm(x.shape[axis])
    on, options = f" on axis {axis}", {"axis": axis}
    yield Case("gather" + on, [x, each], lambda x, at: x.gather(axis, at), options)
    yield Case("scatter" + on, [x, each, source], lambda x, *rest: x.scatter(axis, *rest), options)
    yield Case("index_select" + on, [x, order], lambda x, at: x.index_select(axis, at), options)
    for op, method in [("index_add", "index_add"), ("index_copy", "index_copy_")]:
        function = getattr(Tensor, method)
        yield Case(op + on, [x, order, source], lambda x, *r, f=function: f(x, axis, *r), options)
    yield Case("concat" + on, [x, source], lambda *parts: torch.cat(parts, axis), options)


def sinusoids(steps: Tensor, half: int) -> Tensor:
    angles = steps[:, None] * torch.exp(-math.log(10000) * torch.arange(half) / (half - 1))
    return torch.cat([angles.sin(), angles.cos()], -1)


def moving(make: Maker) -> Iterator[Case]:
    x, shape = make.main(), (make.rows, make.columns)
    yield Case("copy", [x], lambda x: x.clone(memory_format=torch.contiguous_format))
    for name, dtype in [("f16", torch.float16), ("i32", torch.int32)]:
        yield Case(f"cast to {name}", [x], lambda x, to=dtype: x.to(to), {"dtype": name})
    yield Case("embedding", [x, torch.randperm(make.rows)], lambda x, ids: torch.embedding(x, ids))
    if make.view == "contiguous":
        made = {"dtype": {torch.float32: "f32", torch.bfloat16: "bf16"}[make.dtype]}
        count, half = x.numel(), make.columns // 2
        yield Case(
            "fill",
            [],
            lambda: torch.full(shape, 2.5, dtype=make.dtype),
            {"value": 2.5, "shape": shape, **made},
        )
        yield Case(
            "arange", [], lambda: torch.arange(count, dtype=make.dtype), {"stop": count, **made}
        )
        yield Case(
            "timestep_embedding",
            [torch.rand(make.rows) * 100],
            lambda steps: sinusoids(steps, half).to(make.dtype),
            {"dim": 2 * half, **made},
        )


def rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    left, right = x.chunk(2, -1)
    return torch.cat([left * cos - right * sin, right * cos + left * sin], -1)


def roped(x: Tensor, positions: Tensor) -> Tensor:
    half = x.shape[-1] // 2
    angles = positions[:, None] * 10000 ** (-torch.arange(half) / half)
    return rotated(x, angles.cos().to(x.dtype), angles.sin().to(x.dtype))


def by_experts(x: Tensor, weights: Tensor, ids: Tensor) -> Tensor:
    result = x.new_empty((*ids.shape, weights.shape[1]))
    for expert, matrix in enumerate(weights):
        tokens, slots = torch.where(ids == expert)
        result[tokens, slots] = x[tokens] @ matrix.T
    return result


def products(make: Maker) -> Iterator[Case]:
    x, rows, columns = make.main(), make.rows, make.columns
    outputs = min(rows, 301)
    angles = make.plain(rows, columns // 2)
    yield Case("rotate", [x, angles.cos(), angles.sin()], rotated)
    yield Case("rope", [x, torch.arange(rows) % 100], roped)
    yield Case("linear", [x, make.plain(outputs, columns)], functional.linear)
    yield Case("matmul", [x, make.plain(columns, outputs)], torch.matmul)
    yield Case("matmul by a column", [x, make.plain(columns, 1)], torch.matmul)
    yield Case("matmul of a row", [make.plain(1, rows), x], torch.matmul)
    side = min(columns, 40)
    batch = max(rows * columns // side**2, 2)
    small = [make.main(batch, side, side), make.plain(batch, side, side)]
    yield Case("matmul of a batch", small, torch.matmul)
    experts = [x, make.plain(5, min(rows, 70), columns), torch.randint(5, (rows, 2))]
    yield Case("moe_linear", experts, by_experts)
    heads = [make.main(1, 3, min(rows, 500), min(columns, 72)) for _ in "qkv"]
    yield Case("attention", heads, functional.scaled_dot_product_attention)


def cases(make: Maker) -> Iterator[Case]:
    for group in (elementwise, normalizing, by_axis, moving, products):
        yield from group(make)
    for axis in (0, 1):
        yield from indexing(make, axis)
