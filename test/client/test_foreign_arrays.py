"""Arrays of other libraries, by the CUDA array interface and DLPack. The launcher is replaced by a record of calls."""

import contextlib
import ctypes
import gc
import struct
import threading
import weakref
from types import SimpleNamespace

import numpy
import pytest
from client_harness import wait_until

import warptune
from warptune import _arrays, _dispatch, _native
from warptune._arrays import dlpack, foreign
from warptune._arrays.libraries import CupyReader

LINE = "gemm m=8 n=8 k=8 dtype=f16"


def interface(address, **more):
    described = {"version": 3, "shape": (8, 8), "typestr": "<f2", "data": (address << 20, False)} | more
    return SimpleNamespace(__cuda_array_interface__=described)


class Exported:
    """A NumPy array that claims to be on a GPU."""

    def __init__(self, array=None, **options):
        self.array, self.options, self.streams = numpy.zeros((8, 8), "f2") if array is None else array, options, []

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream, max_version=None):
        self.streams.append(stream)
        return self.array.__dlpack__(max_version=max_version, **self.options)


@pytest.fixture
def launcher(monkeypatch):
    """Records each call's streams. A launch ends when `ended` is set."""
    record = SimpleNamespace(calls=[], ended=threading.Event())

    def run(before, _, after, __, done, block):
        record.calls.append((struct.unpack_from("2Q", block)[1], sorted(before), sorted(after)))
        if done is not None:
            done.value = 1
        return 0

    monkeypatch.setattr(_native.library(), "warptune_launch_run_ordered", run)
    monkeypatch.setattr(_native.library(), "warptune_await_event", lambda event: record.ended.wait())
    yield record
    record.ended.set()


@pytest.fixture(params=["launch", "operation"])
def multiply(request, launcher, monkeypatch):
    launch = warptune.Client(device="h100").lookup(LINE, libraries=False)
    monkeypatch.setattr(_dispatch, "find_launch", lambda *_: launch)
    _dispatch.CALLS.clear()
    if request.param == "launch":
        return lambda a, b, d: launch(a=a, b=b, d=d)
    return lambda a, b, d: warptune.matmul(a, b, out=d)


def test_a_launch_keeps_in_order_with_every_arrays_stream(multiply, launcher):
    multiply(interface(1, stream=7), interface(2, stream=8), interface(3, stream=9))
    multiply(interface(1, stream=9), interface(2, stream=None), interface(3, stream=9))
    multiply(interface(1, stream=1), interface(2, stream=2), interface(3))
    assert launcher.calls == [(9, [7, 8], [7, 8]), (9, [], []), (0, [2], [2])]


def test_a_producer_is_told_the_launchs_stream(multiply):
    a, d = Exported(), Exported()
    multiply(a, a, interface(3, stream=9))
    multiply(a, interface(2), d)
    assert (a.streams, d.streams) == ([9, 1], [1])


def test_a_chosen_stream_is_ordered_against_the_outputs_and_the_workspaces(launcher):
    launch, a = warptune.Client(device="h100").lookup(LINE, libraries=False), Exported()
    launch(a=a, b=interface(2), d=interface(3, stream=9), stream=5, workspace=interface(4, stream=6))
    assert (a.streams, launcher.calls) == ([5], [(5, [6, 9], [6, 9])])


def test_an_exported_array_lives_until_the_launch_has_ended(multiply, launcher):
    a = Exported()
    memory = weakref.ref(a.array)
    multiply(a, interface(2), interface(3))
    del a
    gc.collect()
    assert memory() is not None
    launcher.ended.set()
    wait_until(lambda: memory() is None)


def test_what_may_only_be_read_is_not_written(multiply, launcher):
    frozen = numpy.zeros((8, 8), "f2")
    frozen.flags.writeable = False
    read_only = [interface(3, data=(3 << 20, True)), Exported(frozen), Exported(copy=True), Exported()]
    read_only[-1].__cuda_array_interface__ = interface(3, version=2, data=(3 << 20, True)).__cuda_array_interface__
    multiply(interface(1), interface(2), interface(3))
    for array in read_only:
        multiply(array, interface(2), interface(4))
        with pytest.raises(warptune.InvalidArgumentError, match="read-only"):
            multiply(interface(1), interface(2), array)
    assert len(launcher.calls) == 1 + len(read_only)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (interface(1, mask=interface(5)), "has a mask"),
        (interface(1, stream=0), "stream 0"),
        (interface(1, typestr=">f2"), ">f2"),
        (numpy.zeros((8, 8), "f2"), r"numpy\.ndarray, is not in a GPU's memory"),
        (Exported(numpy.zeros((8, 8), ">f2")), "cannot be exported"),
    ],
)
def test_what_a_kernel_would_misread_is_refused(multiply, array, message):
    multiply(interface(1), interface(2), interface(3))
    with pytest.raises(warptune.InvalidArgumentError, match=message):
        multiply(array, interface(2), interface(3))


def test_an_old_producer_gives_its_layout():
    host = numpy.zeros((5, 7), "f4")[1:, 2:].T
    old = SimpleNamespace(__dlpack__=lambda stream: host.__dlpack__(), __dlpack_device__=lambda: (2, 0))
    borrowed = foreign.borrow("x", old)
    assert (borrowed.address, borrowed.layout) == (host.ctypes.data, ("f32", 32, (5, 4), (1, 7), 0))


def test_dlpack_serves_for_a_type_that_the_interface_lacks():
    class Bfloat16(Exported):
        @property
        def __cuda_array_interface__(self):
            raise RuntimeError("no typestr for bf16")

        def __dlpack__(self, *, stream):
            capsule = self.array.__dlpack__()
            pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
            tensor = pointer_in(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
            ctypes.c_uint8.from_address(tensor + 20).value = 4  # dtype.code = kDLBfloat
            return capsule

    assert foreign.borrow("x", Bfloat16()).layout.dtype == "bf16"


def test_an_integer_that_f64_would_round_is_refused(launcher):
    launch = warptune.Client(device="h100").lookup("elementwise shape=8x8 dtype=i64 expr=int(alpha)")
    launch(out=interface(1, typestr="<i8"), alpha=2**53)
    with pytest.raises(warptune.InvalidArgumentError, match="would round 9007199254740993"):
        launch(out=interface(1, typestr="<i8"), alpha=2**53 + 1)


def test_a_large_integer_is_not_rounded_beside_integers(launcher):
    def run(words, dtype, alpha):
        launch = warptune.Client(device="h100").lookup(f"elementwise shape=8x8 dtype=f16 {words}")
        for value in 1, float(alpha), alpha:
            launch(out=interface(1), x=interface(2, typestr=dtype), alpha=value)

    run("x.dtype=i32 expr=x==int(alpha)", "<i4", 2**24 + 1)
    run("expr=x*alpha", "<f2", 2**24 + 1)
    with pytest.raises(warptune.InvalidArgumentError, match=r"write int\(alpha\)"):
        run("x.dtype=i32 expr=x==alpha", "<i4", 2**24 + 1)
    assert len(launcher.calls) == 8


def test_the_interfaces_stream_holds_for_a_type_that_only_dlpack_names(multiply, launcher):
    a, d = Exported(), Exported()
    a.__cuda_array_interface__ = interface(1, typestr="<V2", stream=7).__cuda_array_interface__
    d.__cuda_array_interface__ = interface(3, typestr="<V2", stream=9).__cuda_array_interface__
    multiply(a, interface(2), d)
    assert launcher.calls == [(9, [7], [7])]


def test_managed_memory_names_no_gpu():
    def export(stream):
        capsule = numpy.zeros(4, "f4").__dlpack__()
        dlpack._Tensor.from_address(dlpack._pointer_in(capsule, b"dltensor")).device_type = 13
        return capsule

    managed = SimpleNamespace(__dlpack__=export, __dlpack_device__=lambda: (13, 0))
    assert foreign.borrow("x", managed).layout.device is None


@pytest.fixture
def cupy(monkeypatch):
    """As much of CuPy as a launch uses. `allocated_on` has the stream of each allocation."""

    class Array:
        dtype, shape, strides, itemsize, device = numpy.dtype("f2"), (8, 8), (16, 2), 2, contextlib.nullcontext()
        data = SimpleNamespace(ptr=3 << 20, device_id=0)

    def alloc(size):
        module.allocated_on.append(module.current.ptr)
        return SimpleNamespace(ptr=9 << 20)

    module = SimpleNamespace(ndarray=Array, allocated_on=[], current=SimpleNamespace(ptr=0, is_capturing=lambda: False))
    module.cuda = SimpleNamespace(get_current_stream=lambda device: module.current, alloc=alloc)
    monkeypatch.setitem(_arrays.READERS, Array, CupyReader(module))
    return module


def test_cupys_pool_gets_no_block_for_a_stream_that_may_be_destroyed(cupy, launcher):
    launch = warptune.Client(device="h100").lookup(LINE, libraries=False)
    launch.workspace_bytes = 1 << 20
    for cupy.current.ptr in 0, 7, 8:
        launch(a=interface(1), b=interface(2), d=cupy.ndarray())
    assert (len(launcher.calls), cupy.allocated_on) == (3, [0])


def test_a_captured_stream_waits_for_no_producer(multiply, cupy):
    a = Exported()
    cupy.current.ptr = 7
    multiply(a, a, cupy.ndarray())
    cupy.current.is_capturing = lambda: True
    multiply(a, a, cupy.ndarray())
    assert a.streams == [7, -1]
