"""A case as a contestant, through each of the ways to call Tensoryard."""

import ctypes
import functools
import subprocess
import time
from typing import Any, NamedTuple

import torch

import tensoryard as ty
from bench.contestants import DTYPE_NAMES, LIBRARIES, Torch
from bench.sweep.cases import Case

TENSOR, INTEGER, REAL, _FLAG, TEXT, SHAPE = range(6)


def _first(result: Any) -> Any:
    return result[0] if isinstance(result, tuple) else result


class FromPython(Torch):
    """On PyTorch's own tensors."""

    def __init__(self, case: Case) -> None:
        operands = [case.operands] if case.op == "concat" else case.operands
        self.call = functools.partial(ty.op(case.op), *operands, **case.options)

    def result(self, like: torch.Tensor) -> torch.Tensor:
        return torch.from_dlpack(_first(self.call())).to(like.dtype)


class Peer(Torch):
    def __init__(self, case: Case) -> None:
        self.call = functools.partial(case.peer, *case.operands)

    def result(self, like: torch.Tensor) -> torch.Tensor:
        return _first(self.call()).to(like.dtype)


def exact_result(case: Case) -> torch.Tensor:
    """PyTorch's, from operands in f64."""
    wide = [
        each.double() if torch.is_tensor(each) and each.is_floating_point() else each
        for each in case.operands
    ]
    return _first(case.peer(*wide)).double()


class _Shape(ctypes.Structure):
    _fields_ = (("rank", ctypes.c_int32), ("values", ctypes.c_int64 * 8))


class _Given(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("kind", ctypes.c_int32),
        ("tensor", ctypes.c_void_p),
        ("integer", ctypes.c_int64),
        ("real", ctypes.c_double),
        ("text", ctypes.c_char_p),
        ("unused", ctypes.c_void_p * 2),
        ("data", ctypes.c_void_p),
        ("shape", _Shape),
        ("strides", _Shape),
    )


class _Work(ctypes.Structure):
    _fields_ = (
        ("op", ctypes.c_char_p),
        ("given", ctypes.POINTER(_Given)),
        ("given_count", ctypes.c_int64),
        ("calls", ctypes.c_int64),
        ("values", ctypes.c_void_p),
        ("value_count", ctypes.c_int64),
    )


class Blocks(NamedTuple):
    """A matrix in a block format, which PyTorch cannot hold."""

    dtype: str
    shape: tuple[int, int]
    data: int


def _given(name: bytes | None, value: Any) -> _Given:
    if isinstance(value, int):
        return _Given(name, INTEGER, integer=value)
    if isinstance(value, float):
        return _Given(name, REAL, real=value)
    if isinstance(value, str):
        return _Given(name, TEXT, text=value.encode())
    if isinstance(value, Blocks):
        layout = {"shape": (2, value.shape), "strides": (2, (value.shape[1], 1))}
        return _Given(name, TENSOR, text=value.dtype.encode(), data=value.data, **layout)
    if isinstance(value, tuple):
        return _Given(name, SHAPE, shape=(len(value), value))
    return _Given(
        name,
        TENSOR,
        text=DTYPE_NAMES[value.dtype].encode(),
        data=value.data_ptr(),
        shape=(value.ndim, tuple(value.shape)),
        strides=(value.ndim, value.stride()),
    )


class FromNative:
    """`language` is c or cpp."""

    def __init__(self, case: Case, language: str) -> None:
        self._case = case  # keeps the tensors
        self._time = ctypes.CDLL(str(LIBRARIES / "libbench_sweep.so"))["seconds_from_" + language]
        self._time.restype = ctypes.c_double
        given = [_given(None, each) for each in case.operands]
        given += [_given(name.encode(), each) for name, each in case.options.items()]
        self._call = case.op.encode(), (_Given * len(given))(*given), len(given)

    def seconds(self, calls: int) -> float:
        return float(self._time(ctypes.byref(_Work(*self._call, calls))))

    def result(self, like: torch.Tensor) -> torch.Tensor:
        values = torch.empty(like.shape)
        self._time(ctypes.byref(_Work(*self._call, 1, values.data_ptr(), values.numel())))
        return values.to(like.dtype)


def _word(value: Any) -> str:
    if torch.is_tensor(value):
        return f"{DTYPE_NAMES[value.dtype]}{list(value.shape)}"
    return str(list(value) if isinstance(value, tuple) else value)


def command_seconds(case: Case) -> float:
    """A whole `tensoryard run`, on its own random operands of the same shapes."""
    words = [*map(_word, case.operands), *(f"{k}={_word(v)}" for k, v in case.options.items())]
    command = [str(LIBRARIES.parent / "bin/tensoryard"), "run", "--device=cpu", case.op, *words]
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start
