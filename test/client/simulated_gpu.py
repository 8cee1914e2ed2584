"""Stands in for the GPU: computes a problem on host memory, knowing only its line and the addresses in a call."""

import copy
import ctypes
import functools
import json
import re
import shlex
import struct
import subprocess
import time

import torch
from client_harness import LIMIT_SECONDS, WARPTUNE, ask
from simulated_experts import grouped_products, mixture
from simulated_expressions import evaluate, reader
from simulated_packing import factors_of

from warptune import DeadlineExceededError, InvalidArgumentError, _arrays, _dispatch
from warptune._arrays.layout import layout_of
from warptune._client import Wanted

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64}
DTYPES |= {"i8": torch.int8, "i32": torch.int32, "i64": torch.int64, "e4m3": torch.float8_e4m3fn}
WEIGHTS = "b", "b2", "b3"


@functools.cache
def parsed(line):
    """The problem as the program reads it."""
    done = subprocess.run([WARPTUNE, "problems", "--json", line], capture_output=True, text=True, timeout=LIMIT_SECONDS)
    if done.returncode:
        raise InvalidArgumentError(done.stderr)
    return json.loads(done.stdout)


def tensor_at(address, described):
    dtype, shape, strides = DTYPES[described["dtype"]], described["shape"], described["strides"]
    if 0 in shape:
        return torch.empty(shape, dtype=dtype)
    offset = described.get("offset")
    assert offset is None or address % 16 == offset * dtype.itemsize, f"{described['name']} is not aligned as stated"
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
    # The CPU's gradient is wrong for a batch of one whose stride is 0.
    y, x = (each.clone(memory_format=torch.contiguous_format) for each in (y, x))
    of_x, of_w, _ = torch.ops.aten.convolution_backward(y, x, w, None, *settings, (True, True, False))
    if words["pass"] == "dgrad":
        return "x", f"n{'zpq'[-axes:]}c", of_x.movedim(1, -1)
    return "w", f"k{'trs'[-axes:]}c", of_w.movedim(1, -1)


def stored(value, dtype):
    if dtype.is_floating_point:
        return value.clamp(-448, 448) if dtype == torch.float8_e4m3fn else value
    if value.is_floating_point():
        value = value.double().nan_to_num().round().clamp(-(2.0**63), 2.0**63 - 1024).long()
    return value.clamp(torch.iinfo(dtype).min, torch.iinfo(dtype).max)


def compute(problem, tensors, scalars):
    """A product is exact, even with tf32, until it is rounded to the type of `acc`. Each later step is rounded."""
    kind, *rest = shlex.split(problem["problem"])
    words = dict(word.split("=", 1) for word in rest)
    wide = {name: tensor.double() for name, tensor in tensors.items()}
    if kind == "moe":
        tensors["y"].copy_(mixture(words, tensors))
        return
    if kind == "grouped":
        output, coordinates, product = "d", "zij"[-wide["d"].dim() :], grouped_products(words, tensors)
    elif kind == "gemm":
        if "packed" in words:
            wide |= {name: factor.double() for name, factor in factors_of(words, tensors).items()}
        if "parts" in words:
            wide["b"] = torch.cat([wide.pop(name) for name in WEIGHTS if name in wide], -1)
        output, coordinates, product = "d", "zij"[-wide["d"].dim() :], wide["a"] @ wide["b"]
    elif kind == "contract":
        output, coordinates = "d", words["spec"].split(">")[1]
        product = torch.einsum(words["spec"], wide["a"], wide["b"])
    elif kind == "conv":
        output, coordinates, product = convolve(words, wide)
    else:
        output, coordinates, product = "out", "ijklmnop"[: wide["out"].dim()], None
    result = tensors[output]
    if product is not None:
        products = {"acc": product} | ({"acc2": wide["a"] @ wide["b2"]} if "b2" in wide else {})
        accumulator = {"i8": torch.int32, "f64": torch.float64}.get(words["dtype"], torch.float32)
        tensors = tensors | {name: each.to(accumulator) for name, each in products.items()}
    is_f64 = result.dtype in (torch.int32, torch.int64) or any(t.dtype == torch.float64 for t in tensors.values())
    formula, read = words.get("epilogue", words.get("expr", "acc")), reader(tensors, [*coordinates], result.shape)
    result.copy_(stored(evaluate(formula, read, scalars, torch.float64 if is_f64 else torch.float32), result.dtype))


class SimulatedLaunch:
    _address = 0
    workspace_bytes = 0
    family, time_us = "simulated", 1000.0
    _takes_fewer_rows = True

    def __init__(self, problem, ran, source="default", config=""):
        self._problem, self._ran, self.source, self.config = problem, ran, source, config

    def _sources(self, layouts):
        if "tensors" not in self._problem:  # The line has not been read, so the caller's word is taken.
            given = {name: layout for name, layout in layouts.items() if layout}
            tensors = [
                {"name": n, "dtype": t.dtype, "shape": [*t.shape], "strides": [*t.strides]} for n, t in given.items()
            ]
            self._problem |= {"tensors": tensors, "scalars": [name for name in layouts if name not in given]}
        names = [*[tensor["name"] for tensor in self._problem["tensors"]], *self._problem["scalars"]]
        assert {*layouts} == {*names}
        for wanted in self._problem["tensors"]:
            given = layouts[wanted["name"]]
            assert (given.dtype, list(given.shape)) == (wanted["dtype"], wanted["shape"])
            assert 0 in given.shape or list(given.strides) == wanted["strides"]
        self._block = struct.Struct(f"4Q{len(self._problem['tensors'])}Q{len(self._problem['scalars'])}d")
        self._pack = self._block.pack
        return [list(layouts).index(name) for name in names]

    def _with_rows(self, rows):
        """Its problem keeps its line."""
        fewer, line = copy.copy(self), self._problem["problem"]
        assert 1 <= rows <= int(re.search(r" m=(\d+)", line)[1])
        tensors = [
            tensor | {"shape": [rows, tensor["shape"][1]]}
            if len(tensor["shape"]) == 2 and tensor["name"] not in WEIGHTS
            else tensor
            for tensor in self._problem["tensors"]
        ]
        fewer._problem = self._problem | {"tensors": tensors}
        return fewer

    def _run(self, block):
        values, problem = self._block.unpack(block)[4:], self._problem
        self._ran.append(problem["problem"])
        with (
            torch._C.DisableTorchFunction(),
            torch._C._DisableTorchDispatch(),
            torch.no_grad(),
            torch._C._DisableAutocast(),
        ):
            pairs = zip(values, problem["tensors"], strict=False)
            tensors = {tensor["name"]: tensor_at(address, tensor) for address, tensor in pairs}
            compute(problem, tensors, dict(zip(problem["scalars"], values[len(tensors) :], strict=True)))
        return 0


class SimulatedJob:
    """It has tuned what it ever will. If that is not all of its problems, it ends only when it is cancelled."""

    def __init__(self, results, has_ended):
        self._results, self._has_ended = results, has_ended

    def wait(self, timeout=None):
        if not self._has_ended:
            time.sleep(timeout)
            raise DeadlineExceededError
        return self._results

    def results(self):
        return self._results

    def cancel(self):
        self._has_ended = True


class SimulatedGpu:
    """While it is installed, the operations take tensors in host memory.

    Attributes:
        ran: The canonical line of each launch.
        lookups: How many there have been.
        tuned: The canonical lines that have an exact answer.
        config: The configuration of every answer.
        jobs: The lines and the budget of each job.
        most_tuned: How many of its problems a job gets through.
        reads_lines: Whether the program reads each new line at once, which takes a process. A test with hundreds of
            problems turns that off, and calls `check_lines` at its end. `ran` then has the lines as they were given.
    """

    def __init__(self, monkeypatch):
        self.ran, self.tuned, self.reads_lines = [], set(), True
        self.config, self.jobs, self.most_tuned, self.lookups = "", [], None, 0
        tensor_reader = _arrays.READERS[torch.Tensor]
        monkeypatch.setattr(type(tensor_reader), "layout", lambda self, name, tensor: layout_of(tensor, 0))
        for each in (tensor_reader, _arrays.READERS[torch.nn.Parameter]):
            monkeypatch.setattr(each, "_stream_of", lambda device: 0)
        monkeypatch.setattr(_dispatch, "find_launch", self._find_launch)
        monkeypatch.setattr(_dispatch, "start_tuning", self._start_tuning)
        _dispatch.CALLS.clear()

    def check_lines(self):
        """Fails unless the program accepts every line that ran."""
        assert ask("problems", "-f", "-", stdin="\n".join(dict.fromkeys(self.ran)))

    def _problem(self, line):
        return parsed(line) if self.reads_lines else {"problem": line}

    def _find_launch(self, line, array, wanted, libraries=True):
        self.lookups += 1
        problem = self._problem(line)
        if problem["problem"] in self.tuned:
            return SimulatedLaunch(problem, self.ran, "exact", self.config)
        return SimulatedLaunch(problem, self.ran) if wanted == Wanted.ANY else None

    def _start_tuning(self, lines, array, budget):
        self.jobs.append((list(lines), budget))
        done = lines[: self.most_tuned]
        self.tuned |= {self._problem(line)["problem"] for line in done}
        return SimulatedJob(done, len(done) == len(lines))
