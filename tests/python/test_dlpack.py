"""DLPack on the host, and its stream protocol on a test device that is named cuda."""

import ctypes
import sys
import weakref
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pytest

import tensoryard as ty


class Producer:
    """Another library's tensor, which notes the streams that it is asked for."""

    def __init__(self, inner: Any) -> None:
        self.inner = inner
        self.streams: list[int | None] = []

    def __dlpack__(self, stream: int | None = None) -> Any:  # as before DLPack 1.0
        self.streams.append(stream)
        return self.inner.__dlpack__(stream=stream)

    def __dlpack_device__(self) -> Any:
        return self.inner.__dlpack_device__()


@pytest.mark.parametrize("wrap", [lambda x: x, Producer])
def test_memory_is_shared_and_lives_as_long_as_its_last_view(wrap: Callable[[Any], Any]) -> None:
    array = np.arange(6.0)
    alive = weakref.ref(array)
    back = np.from_dlpack(wrap(ty.from_dlpack(wrap(array))[4:1:-1]))
    array[4] = 9
    del array
    assert back.tolist() == [9, 3, 2]
    del back
    assert alive() is None


def test_a_capsule_that_nobody_takes_lets_go() -> None:
    array = np.zeros(2)
    alive = weakref.ref(array)
    capsule = ty.from_dlpack(array).__dlpack__(max_version=(1, 0))
    del array, capsule
    assert alive() is None


def test_read_only_crosses_both_ways() -> None:
    x = ty.from_dlpack(np.frombuffer(bytes(8), np.float32))
    assert not x.numpy().flags.writeable
    assert np.from_dlpack(x, copy=True).flags.writeable
    with pytest.raises(ty.Error, match="read-only"):
        x += 1
    with pytest.raises(BufferError, match="read-only"):
        x.__dlpack__()


def test_an_operand_of_numpy_may_be_odd() -> None:
    assert ty.copy(np.array(2.5)).item() == 2.5
    assert ty.concat([np.full(1, n) for n in range(20)]).numpy().tolist() == list(range(20))
    with pytest.raises(ty.Error, match="read-only"):
        ty.fill(1, out=np.frombuffer(bytes(8), np.float32))
    with pytest.raises(BufferError, match="byte order"):
        ty.copy(np.ones(2, ">f4"))
    with pytest.raises(BufferError, match="strides"):
        ty.copy(np.zeros(3, "f4,u1")["f0"])


def test_a_write_to_a_files_tensor_stays_in_the_process(tmp_path: Path) -> None:
    ty.save(tmp_path / "m.gguf", {name: np.ones((64, 64), np.float32) for name in "abc"})
    file = ty.open(tmp_path / "m.gguf")
    ctypes.memset(file["b"].numpy().ctypes.data, 0, 64 * 64 * 4)  # as PyTorch would
    assert [ty.sum(ty.pack(file[name])).item() for name in "acbb"] == [4096, 4096, 0, 0]
    assert ty.sum(ty.open(tmp_path / "m.gguf")["b"]).item() == 4096


def test_what_cannot_cross_is_refused() -> None:
    with pytest.raises(BufferError, match="dequantize"):
        np.from_dlpack(ty.zeros([32], "q8_0"))
    with pytest.raises(ty.Error, match="type code 5"):
        ty.from_dlpack(np.zeros(2, np.complex64))
    with pytest.raises(TypeError, match="no __dlpack__"):
        ty.from_dlpack([1.0])


# The test device's streams run only when waited for. A native one is a late::Counts.
COUNTS = np.zeros((2, 4), np.int32)
WAITS = COUNTS[:, 0]
FIRST, SECOND = (counts.ctypes.data for counts in COUNTS)


@pytest.fixture
def torch(load: Callable[..., None], monkeypatch: pytest.MonkeyPatch) -> SimpleNamespace:
    """Stands in for the three things that the package asks PyTorch."""
    load("late", kind="cuda")
    fake = SimpleNamespace(stream=FIRST, is_capturing=False)
    fake._C = SimpleNamespace(_cuda_getCurrentRawStream=lambda index: fake.stream)
    fake.cuda = SimpleNamespace(
        is_initialized=lambda: True, is_current_stream_capturing=lambda: fake.is_capturing
    )
    monkeypatch.setitem(sys.modules, "torch", fake)
    WAITS[:] = 0
    return fake


def test_calls_use_pytorchs_current_stream_and_tell_producers(torch: SimpleNamespace) -> None:
    x = Producer(ty.from_dlpack(np.ones(3, np.float32)).to("cuda:1"))
    assert x.__dlpack_device__() == (2, 1)
    for torch.stream in (FIRST, SECOND, 0):
        y = ty.add(x, x)
    assert x.streams == [FIRST, FIRST, SECOND, SECOND, 1, 1]
    assert WAITS.tolist() == [0, 0]
    torch.stream = SECOND
    assert y.numpy().tolist() == [2, 2, 2]
    assert WAITS.tolist() == [0, 1]


def test_a_producer_on_another_stream_finds_its_out_written(torch: SimpleNamespace) -> None:
    x = ty.fill(1.0, shape=[3], device="cuda")
    ty.add(x, x, out=Producer(x))
    assert WAITS[0] == 1


@pytest.mark.parametrize("stream", [1, 2])
def test_either_default_stream_gets_an_export(torch: SimpleNamespace, stream: int) -> None:
    capsule = ty.fill(3.0, shape=[1], device="cuda").__dlpack__(stream=stream)
    theirs = SimpleNamespace(__dlpack__=lambda self, **_: capsule)
    theirs.__dlpack_device__ = lambda self: (2, 0)
    assert ty.from_dlpack(type("Held", (), vars(theirs))()).item() == 3


@pytest.mark.parametrize("stream", [0, -2])
def test_streams_that_cannot_be_followed_are_refused(torch: SimpleNamespace, stream: int) -> None:
    with pytest.raises(BufferError, match="stream must be"):
        ty.zeros([1], device="cuda").__dlpack__(stream=stream)


def test_a_consumer_can_ask_for_the_host(torch: SimpleNamespace) -> None:
    x = ty.fill(1.0, shape=[2], device="cuda")
    assert np.from_dlpack(x, device="cpu").tolist() == [1, 1]
    with pytest.raises(BufferError, match="without a copy"):
        np.from_dlpack(x, device="cpu", copy=False)


def dl_tensor(tensor: ty.Tensor) -> tuple[object, int]:
    """A capsule, and the address of its DLTensor."""
    reader = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    capsule = tensor.__dlpack__(stream=-1)
    return capsule, reader(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")


def address(tensor: ty.Tensor) -> int:
    _capsule, content = dl_tensor(tensor)
    return ctypes.c_size_t.from_address(content).value


@pytest.mark.parametrize("stream", [FIRST, SECOND])
def test_a_table_of_c_functions_is_used_only_on_our_own_stream(
    torch: SimpleNamespace, stream: int
) -> None:
    x = ty.fill(1.0, shape=[3], device="cuda")
    _capsule, content = dl_tensor(x)

    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    def view(_object: int, place: int) -> int:
        ctypes.memmove(place, content, 48)
        return 0

    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.POINTER(ctypes.c_void_p))
    def current_stream(_type: int, _index: int, place: Any) -> int:
        place[0] = stream
        return 0

    managed = (ctypes.c_uint64 * 10)(1)  # version 1.0, with no deleter; the fourth is its flags

    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.POINTER(ctypes.c_void_p))
    def own(_object: int, place: Any) -> int:
        place[0] = ctypes.addressof(managed)
        return 0

    functions = [ctypes.cast(f, ctypes.c_void_p).value for f in (own, 0, view, current_stream)]
    table = (ctypes.c_void_p * 7)(1, 0, 0, *functions)  # after version 1.0
    maker = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    capsule = maker(("PyCapsule_New", ctypes.pythonapi))(table, b"dlpack_exchange_api", None)
    theirs = type("Fast", (Producer,), {"__dlpack_c_exchange_api__": capsule})(x)
    ty.add(theirs, theirs, out=theirs)
    assert (theirs.streams, WAITS[0]) == (([], 0) if stream == FIRST else ([FIRST] * 3, 1))
    assert x.numpy().tolist() == [2, 2, 2]
    if stream == FIRST:
        managed[3] = 1
        with pytest.raises(ty.Error, match="read-only"):
            ty.neg(x, out=theirs)


@pytest.mark.parametrize("is_capturing", [False, True])
def test_memory_in_pytorchs_graph_is_not_reused(torch: SimpleNamespace, is_capturing: bool) -> None:
    x = ty.fill(1.0, shape=[3], device="cuda")
    torch.is_capturing = is_capturing
    first = address(x + x)
    torch.is_capturing = False
    assert (address(x + x) != first) == is_capturing
    assert WAITS[0] == 0
    ty._native._release_captured()
