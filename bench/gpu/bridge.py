"""Tensoryard's ops on PyTorch's tensors, through bridge.cpp."""

import ctypes
from collections.abc import Callable, Sequence
from typing import NewType

import torch

Handle = NewType("Handle", int)
DTYPES = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16", torch.int64: "i64"}


class Bridge:
    def __init__(self, library: str, device: torch.device) -> None:
        self._library = ctypes.CDLL(library)
        self._borrowed: list[torch.Tensor] = []
        stream = torch.cuda.current_stream(device).cuda_stream
        self._session = self._call("open_session", str(device).encode(), ctypes.c_void_p(stream))

    def _call(self, name: str, *arguments: object) -> Handle:
        function = getattr(self._library, name)
        function.restype = ctypes.c_void_p
        result = function(*arguments)
        if not result:
            raise RuntimeError(f"{name} failed")
        return Handle(result)

    def borrow(self, tensor: torch.Tensor) -> Handle:
        """The tensor must be contiguous, and is kept for good."""
        self._borrowed.append(tensor)
        return self._call(
            "borrow",
            ctypes.c_void_p(self._session),
            ctypes.c_void_p(tensor.data_ptr()),
            DTYPES[tensor.dtype].encode(),
            (ctypes.c_int64 * tensor.dim())(*tensor.shape),
            ctypes.c_size_t(tensor.dim()),
        )

    def repeat_quantized(self, rows: Handle, dtype: str, repeats: int, packs: bool) -> Handle:
        return self._call(
            "repeat_quantized",
            ctypes.c_void_p(self._session),
            ctypes.c_void_p(rows),
            dtype.encode(),
            ctypes.c_int64(repeats),
            ctypes.c_bool(packs),
        )

    def split_rows(self, rows: Handle, parts: int) -> Handle:
        return self._call("split_rows", ctypes.c_void_p(rows), ctypes.c_int64(parts))

    def stored_bytes(self, tensor: Handle) -> int:
        function = self._library.stored_bytes
        function.restype = ctypes.c_int64
        return int(function(ctypes.c_void_p(tensor)))

    def bind(
        self, op: str, operands: Sequence[Handle], out: Handle, times: int = 1
    ) -> Callable[[], object]:
        pointers = (ctypes.c_void_p * len(operands))(*operands)
        count = ctypes.c_size_t(len(operands))
        arguments = (op.encode(), pointers, count, ctypes.c_void_p(out), ctypes.c_int(times))
        return lambda: self._call("run", *arguments)
