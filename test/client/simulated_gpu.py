"""Stands in for the GPU: computes a problem on host memory, knowing only its line and the addresses in a call."""

import ctypes
import functools
import re
import shlex
import struct

import torch
from client_harness import ask

from warptune import _arrays, _dispatch

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64}
DTYPES |= {"i8": torch.int8, "i32": torch.int32, "i64": torch.int64, "e4m3": torch.float8_e4m3fn}


def number(value):
    return torch.as_tensor(value, dtype=torch.float64)


class Value:
    """A tensor with the language's arithmetic, in which a comparison is 0 or 1."""

    def __init__(self, tensor):
        self.tensor = tensor.tensor if isinstance(tensor, Value) else number(tensor)

    def __neg__(self):
        return Value(-self.tensor)


def lifted(function):
    return lambda *values: Value(function(*[Value(value).tensor for value in values]))


for method in "add sub mul truediv floordiv mod pow radd rsub rmul rtruediv rpow lt le gt ge eq ne".split():  # noqa: SIM905
    setattr(Value, f"__{method}__", lifted(getattr(torch.Tensor, f"__{method}__")))

FUNCTIONS = {name: getattr(torch, name) for name in ("exp", "log", "sqrt", "rsqrt", "tanh", "sin", "cos", "erf")}
FUNCTIONS |= {name: getattr(torch, name) for name in ("sigmoid", "abs", "floor", "relu", "clamp")}
FUNCTIONS |= {"min": torch.minimum, "max": torch.maximum, "where": lambda c, x, y: torch.where(c != 0, x, y)}
FUNCTIONS |= {"silu": torch.nn.functional.silu, "gelu": torch.nn.functional.gelu}
FUNCTIONS["gelu_tanh"] = functools.partial(torch.nn.functional.gelu, approximate="tanh")


@functools.cache
def parsed(line):
    """The problem as the program reads it."""
    (problem,) = ask("problems", line)
    return problem


def tensor_at(address, described):
    dtype, shape, strides = DTYPES[described["dtype"]], described["shape"], described["strides"]
    if 0 in shape:
        return torch.empty(shape, dtype=dtype)
    assert address % 16 == described["offset"] * dtype.itemsize, f"{described['name']} is not aligned as stated"
    span = 1 + sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
    memory = (ctypes.c_char * (span * dtype.itemsize)).from_address(address)
    return torch.frombuffer(memory, dtype=dtype).as_strided(shape, strides)


def convolve(words, tensors):
    axes = tensors["x"].dim() - 2
    x, w, y = (tensors[name].movedim(-1, 1) for name in "xwy")
    stride, pad, dilation = (
        ([int(value) for value in words.get(key, default).split("x")] * axes)[:axes]
        for key, default in (("stride", "1"), ("pad", "0"), ("dilation", "1"))
    )
    settings = stride, pad, dilation, False, [0] * axes, int(words.get("groups", 1))
    if words.get("pass", "fprop") == "fprop":
        return "y", f"n{'zpq'[-axes:]}k", torch.convolution(x, w, None, *settings).movedim(1, -1)
    of_x, of_w, _ = torch.ops.aten.convolution_backward(y, x, w, None, *settings, (True, True, False))
    return ("x", "", of_x.movedim(1, -1)) if words["pass"] == "dgrad" else ("w", "", of_w.movedim(1, -1))


def compute(problem, tensors, scalars):
    kind, *rest = shlex.split(problem["problem"])
    words = dict(word.split("=", 1) for word in rest)
    wide = {name: tensor.double() for name, tensor in tensors.items()}
    if kind == "gemm":
        output, coordinates, product = "d", "zij"[-wide["d"].dim() :], wide["a"] @ wide["b"]
    elif kind == "contract":
        output, coordinates = "d", words["spec"].split(">")[1]
        product = torch.einsum(words["spec"], wide["a"], wide["b"])
    elif kind == "conv":
        output, coordinates, product = convolve(words, wide)
    else:
        output, coordinates, product = "out", "ijklmnop"[: wide["out"].dim()], 0
    result = tensors[output]
    grid = torch.meshgrid(*map(torch.arange, result.shape), indexing="ij") if coordinates else ()
    grid = dict(zip(coordinates, grid, strict=True))

    def element(name, index):
        return Value(wide[name][tuple(grid[letter.strip()] for letter in index.split(",") if letter)])

    names = {name: Value(value) for name, value in (wide | scalars | grid | {"acc": product}).items()}
    names |= {name: lifted(function) for name, function in FUNCTIONS.items()}
    formula = re.sub(r"(\w+)\[(.*?)\]", r"element('\1', '\2')", words.get("epilogue", words.get("expr", "acc")))
    result.copy_(Value(eval(formula, names | {"element": element, "inf": torch.inf})).tensor)


class SimulatedLaunch:
    _address = 0

    def __init__(self, problem, ran):
        self._problem, self._ran = problem, ran
        self._names = [tensor["name"] for tensor in problem["tensors"]]
        self._block = struct.Struct(f"4Q{len(self._names)}Q{len(problem['scalars'])}d")
        self._pack = self._block.pack

    def _sources(self, layouts):
        assert {*layouts} == {*self._names, *self._problem["scalars"]}
        for wanted in self._problem["tensors"]:
            given = layouts[wanted["name"]]
            assert (given.dtype, list(given.shape)) == (wanted["dtype"], wanted["shape"])
            assert 0 in given.shape or list(given.strides) == wanted["strides"]
        return [list(layouts).index(name) for name in (*self._names, *self._problem["scalars"])]

    def _run(self, block):
        values, problem = self._block.unpack(block)[4:], self._problem
        self._ran.append(problem["problem"])
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch(), torch.no_grad():
            pairs = zip(values, problem["tensors"], strict=False)
            tensors = {tensor["name"]: tensor_at(address, tensor) for address, tensor in pairs}
            compute(problem, tensors, dict(zip(problem["scalars"], values[len(tensors) :], strict=True)))
        return 0


class SimulatedGpu:
    """While it is installed, the operations take tensors in host memory.

    Attributes:
        ran: The canonical line of each launch.
        tuned: The canonical lines that have an exact answer.
    """

    def __init__(self, monkeypatch):
        self.ran, self.tuned = [], set()
        reader = _arrays.READERS[torch.Tensor]

        def layout(self, name, tensor):
            return _arrays.Layout(str(tensor.dtype), tensor.element_size(), tensor.shape, tensor.stride(), 0)

        monkeypatch.setattr(type(reader), "layout", layout)
        for each in (reader, _arrays.READERS[torch.nn.Parameter]):
            monkeypatch.setattr(each, "_stream_of", lambda device: 0)
        monkeypatch.setattr(_dispatch, "find_launch", self._find_launch)
        _dispatch.CALLS.clear()

    def _find_launch(self, line, array, tuned_only):
        problem = parsed(line)
        return SimulatedLaunch(problem, self.ran) if not tuned_only or problem["problem"] in self.tuned else None
