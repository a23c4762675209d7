"""Things to time: work in the C++ libraries of contestants/, and PyTorch functions."""

import ctypes
import functools
import os
import statistics
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch

LIBRARIES = Path(__file__).parent.parent / "build/release/lib"
THREADS = len(os.sched_getaffinity(0))
DTYPE_NAMES = {
    torch.float32: "f32",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.bool: "bool",
}


@dataclass
class Operand:
    """A contiguous tensor, or the bytes of a quantized one."""

    data: torch.Tensor
    dtype: str
    shape: tuple[int, ...]

    @staticmethod
    def dense(data: torch.Tensor) -> "Operand":
        return Operand(data, DTYPE_NAMES[data.dtype], tuple(data.shape))


class Contestant(Protocol):
    def seconds(self, calls: int) -> float: ...
    def result(self, like: torch.Tensor) -> torch.Tensor: ...


class _Operand(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_char_p),
        ("bytes", ctypes.c_int64),
        ("rank", ctypes.c_int64),
        ("shape", ctypes.c_int64 * 4),
    )


class Build:
    """Which build of the libraries to load: the one for this CPU, or "_avx2"."""

    suffix = ""


@functools.cache
def library(name: str) -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(LIBRARIES / f"libbench_{name}{Build.suffix}.so"))
    loaded.work_make.restype = ctypes.c_void_p
    loaded.work_seconds.restype = ctypes.c_double
    return loaded


class Native:
    """False if the library has no such work."""

    def __init__(
        self,
        name: str,
        op: str,
        operands: Sequence[Operand] = (),
        variant: str = "",
        copies: int = 1,
        path: Path | None = None,
    ) -> None:
        described = [
            _Operand(
                each.data.data_ptr(),
                each.dtype.encode(),
                each.data.nbytes,
                len(each.shape),
                each.shape,
            )
            for each in operands
        ]
        array = (_Operand * len(described))(*described)
        self._library = library(name)
        self._work = ctypes.c_void_p(
            self._library.work_make(
                op.encode(),
                variant.encode(),
                array,
                len(array),
                copies,
                THREADS,
                path and bytes(path),
            )
        )
        weakref.finalize(self, self._library.work_free, self._work)

    def __bool__(self) -> bool:
        return bool(self._work)

    def seconds(self, calls: int) -> float:
        return float(self._library.work_seconds(self._work, ctypes.c_int64(calls)))

    def result(self, like: torch.Tensor) -> torch.Tensor:
        result = torch.empty(like.shape, dtype=like.dtype)
        self._library.work_read(
            self._work, ctypes.c_void_p(result.data_ptr()), ctypes.c_int64(result.nbytes)
        )
        return result


@dataclass
class Torch:
    call: Callable[[], torch.Tensor]

    def seconds(self, calls: int) -> float:
        call = self.call
        start = time.perf_counter()
        for _ in range(calls):
            call()
        return time.perf_counter() - start

    def result(self, like: torch.Tensor) -> torch.Tensor:
        return self.call().to(like.dtype)


def race(
    contestants: Mapping[str, Contestant],
    rounds: int,
    pick: Callable[[list[float]], float] = statistics.median,
    batch: float = 0.01,
) -> dict[str, float]:
    """Each one's median seconds a call. They take turns, so that noise falls on all alike.
    A turn lasts at least `batch` seconds."""
    calls, is_long = {}, {}
    for name, contestant in contestants.items():
        calls[name] = 1
        is_long[name] = min(contestant.seconds(1), contestant.seconds(1)) > 0.1
        while not is_long[name] and contestant.seconds(calls[name]) < batch:
            calls[name] *= 2
    samples: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, contestant in contestants.items():
            time.sleep(0.012)  # until the last one's threads stop spinning
            contestant.seconds(0 if is_long[name] else max(1, calls[name] // 4))
            samples[name].append(contestant.seconds(calls[name]) / calls[name])
    return {name: pick(seconds) for name, seconds in samples.items()}


def checked_error(name: str, got: torch.Tensor, exact: torch.Tensor, bound: float) -> float:
    """The relative L2 error. A wrong answer ends the run: its time would mean nothing."""
    error = float((got.double() - exact).norm() / exact.double().norm())
    if not error <= bound:
        raise SystemExit(f"{name}: the error is {error:.2g}, above {bound:.2g}")
    return error
