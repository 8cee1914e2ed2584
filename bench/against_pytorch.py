#!/usr/bin/env python3
"""Tunes suites, checks each own kernel against PyTorch, races the two as in a model, and prints Markdown.

A ratio is PyTorch's time over the own kernel's, so above 1 favours warptune. PyTorch's time is the least of eager mode
with cudnn.benchmark, the libraries' fused calls and, for an expression, torch.compile. Each runs in a CUDA graph over
rotating buffers, with a small kernel between launches so that none overlaps the next. That kernel's time is subtracted.
It needs PyTorch and the warptune package. Exit status 1 if a problem failed or gave a wrong result.
"""

import argparse
import functools
import json
import math
import re
import shlex
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

import warptune
from warptune._dtypes import format_of
from warptune._expressions import Leaf, Node, number, parse, variable
from warptune._torch.timing import race, sets_needed

Tensors = dict[str, torch.Tensor]
Call = Callable[[Tensors], Any]

ON_PAR = 0.97

SCALAR = 0.25  # The value of every scalar.
FUNCTIONS: dict[str, Any] = {"inf": math.inf, "gelu": functional.gelu, "silu": functional.silu}
FUNCTIONS |= {name: getattr(torch, name) for name in ("abs", "clamp", "floor", "relu", "sigmoid", "tanh", "where")}
FUNCTIONS |= {name: getattr(torch, name) for name in ("cos", "erf", "exp", "log", "rsqrt", "sin", "sqrt")}
FUNCTIONS |= {"min": torch.clamp_max, "max": torch.clamp_min}
FUNCTIONS["gelu_tanh"] = functools.partial(functional.gelu, approximate="tanh")
BIAS_ONLY = "acc + bias[j]"


class Problem:
    """A canonical line in PyTorch's terms."""

    def __init__(self, line: str, signature: warptune.Signature, device: str = "cuda") -> None:
        self.operation, *rest = shlex.split(line)
        self.words = dict(word.split("=", 1) for word in rest)
        self.signature, self.device = signature, device
        names = {*self.words, *(each.name for each in signature.tensors)}
        if self.operation == "custom" or names & {"b2", "w2", "gather", "scatter", "inplace"}:
            raise ValueError("PyTorch has no one call for this problem; race pairs and gathers with composed.py")
        output = next(each for each in signature.tensors if each.name == signature.output)
        self.shape, self.dtype = output.shape, getattr(torch, format_of(output.dtype).long_name)
        self.scalars = dict.fromkeys(signature.scalars, SCALAR)
        self.expression = self.words.get("epilogue", self.words.get("expr"))
        self._coordinates = self._coordinates_of_output()
        self._unit_scale = torch.ones((), device=device)
        source = parse(self.expression or "acc").with_leaves(self._in_python)
        helpers = {"spread": self._spread, "positions": self._positions}
        self._finish = eval(f"lambda acc, tensors: {source}", FUNCTIONS | helpers)

    def _coordinates_of_output(self) -> str:
        rank = len(self.shape)
        if self.operation == "conv":
            in_3d = {"y": "nzpqk", "x": "nzpqc", "w": "ktrsc"}[self.signature.output]
            return in_3d[0] + in_3d[1 - rank :]
        if self.operation == "contract":
            return self.words["spec"].partition("->")[2]
        return "zij"[-rank:] if self.operation == "gemm" else "ijklmnop"[:rank]

    def _in_python(self, leaf: Leaf) -> Node:
        if leaf.name == "acc":
            return variable("acc")
        if leaf.name in self.scalars:
            return number(SCALAR)
        if leaf.name in [*self._coordinates]:
            return variable(f"positions({leaf.name!r})")
        letters = self._coordinates if leaf.coordinates is None else "".join(leaf.coordinates)
        return variable(f"spread(tensors[{leaf.name!r}], {letters!r})")

    def _spread(self, tensor: torch.Tensor, letters: str) -> torch.Tensor:
        """A view that broadcasts against the output, of a tensor whose axes have these coordinates."""
        missing = "".join([each for each in self._coordinates if each not in letters])
        padded = tensor[(None,) * len(missing)] if missing else tensor
        return padded.permute([(missing + letters).index(each) for each in self._coordinates])

    def _positions(self, letter: str) -> torch.Tensor:
        return self._spread(torch.arange(self.shape[self._coordinates.index(letter)], device=self.device), letter)

    def _strides(self, tensor: warptune.Parameter) -> list[int]:
        """warptune ignores the stride of an axis of extent 1, but PyTorch infers a memory format from it."""
        axes = list(range(len(tensor.shape)))
        if self.words.get("layout") == "nchw" and tensor.name in ("x", "w", "y"):
            axes.insert(1, axes.pop())
        strides, dense = list(tensor.strides), 1
        for axis in reversed(axes):
            if tensor.shape[axis] == 1:
                strides[axis] = dense
            dense *= tensor.shape[axis]
        return strides

    def random_tensors(self) -> Tensors:
        tensors = {}
        for each in self.signature.tensors:
            dtype, strides = getattr(torch, format_of(each.dtype).long_name), self._strides(each)
            last = sum(max(extent - 1, 0) * stride for extent, stride in zip(each.shape, strides, strict=True))
            size = (each.offset + last + 1,)
            if dtype.is_floating_point:
                memory = torch.randn(size, dtype=dtype if dtype.itemsize > 1 else torch.float16, device=self.device)
            else:
                memory = torch.randint(-64, 64, size, dtype=dtype, device=self.device)
            tensors[each.name] = memory.to(dtype).as_strided(each.shape, strides, each.offset)
        return tensors

    def _multiply(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        if a.dtype == torch.int8:
            return torch._int_mm(a, b)
        if a.dtype.itemsize == 1:
            return torch._scaled_mm(a, b, self._unit_scale, self._unit_scale, out_dtype=self.dtype)
        return torch.matmul(a, b)

    def _as_image(self, tensor: torch.Tensor) -> torch.Tensor:
        """In PyTorch's order of axes. A signal becomes one row, since conv1d would copy a channels-last one."""
        return (tensor[:, None] if len(self.shape) == 3 else tensor).movedim(-1, 1)

    def _geometry(self) -> list[list[int]]:
        """The stride, padding and dilation of the images."""
        found = []
        for key, neutral in ("stride", 1), ("pad", 0), ("dilation", 1):
            values = [int(value) for value in self.words.get(key, str(neutral)).split("x")]
            found.append(
                [neutral, *values] if len(self.shape) == 3 else values * ((len(self.shape) - 2) // len(values))
            )
        return found

    def _convolve(self, tensors: Tensors) -> torch.Tensor:
        x, w, y = self._as_image(tensors["x"]), self._as_image(tensors["w"]), self._as_image(tensors["y"])
        settings = *self._geometry(), False, [0] * (x.dim() - 2), int(self.words.get("groups", "1"))
        if self.signature.output == "y":
            image = torch.convolution(x, w, None, *settings)
        elif self.signature.output == "x":
            image = torch.ops.aten.convolution_backward(y, x, w, None, *settings, [True, False, False])[0]
        else:
            image = torch.ops.aten.convolution_backward(y, x, w, None, *settings, [False, True, False])[1]
        return (image[:, :, 0] if len(self.shape) == 3 else image).movedim(1, -1)

    def _unrounded(self, tensors: Tensors) -> torch.Tensor:
        product = None
        if self.operation == "gemm":
            product = self._multiply(tensors["a"], tensors["b"])
        elif self.operation == "conv":
            product = self._convolve(tensors)
        elif self.operation == "contract":
            product = torch.einsum(self.words["spec"], tensors["a"], tensors["b"])
        return self._finish(product, tensors)

    def _eager(self, tensors: Tensors) -> torch.Tensor:
        result = self._unrounded(tensors).to(self.dtype).expand(self.shape)
        return result if self.operation in ("gemm", "conv") else result.contiguous()  # It may be a permuted view.

    def _fused(self) -> Call | None:
        """The call in which cuBLASLt or cuDNN applies the epilogue, if PyTorch has one."""
        if len({each.dtype for each in self.signature.tensors}) > 1 or self.dtype.itemsize == 1:
            return None
        if self.operation == "gemm" and len(self.shape) == 2:
            with_gelu = functools.partial(torch._addmm_activation, use_gelu=True)
            functions = {BIAS_ONLY: torch.addmm, f"relu({BIAS_ONLY})": torch._addmm_activation}
            if function := (functions | {f"gelu_tanh({BIAS_ONLY})": with_gelu}).get(self.expression or ""):
                return lambda t: function(t["bias"], t["a"], t["b"])
        if self.operation == "conv" and "groups" not in self.words and self.device == "cuda":
            image, settings = self._as_image, (*self._geometry(), 1)
            if self.expression == "relu(acc + bias[k])":
                return lambda t: torch.cudnn_convolution_relu(image(t["x"]), image(t["w"]), t["bias"], *settings)
            if self.expression == "relu(acc + bias[k] + skip)":
                add_relu = torch.cudnn_convolution_add_relu
                return lambda t: add_relu(image(t["x"]), image(t["w"]), image(t["skip"]), 1, t["bias"], *settings)
        return None

    def ways(self) -> dict[str, Call]:
        """PyTorch's ways to compute it. A product with just a bias is not compiled, since that gives addmm again."""
        found: dict[str, Call] = {"eager": self._eager}
        if fused := self._fused():
            found["fused"] = fused
        if self.expression and not (fused and self.expression == BIAS_ONLY):
            torch.compiler.reset()  # Every problem would count towards one function's limit on recompilations.
            found["compiled"] = torch.compile(self._eager, dynamic=False, options={"compile_threads": 1})
        return found

    def count_wrong(self, tensors: Tensors) -> int:
        """How many of the output's elements are further from PyTorch's in f64 than rounding explains."""
        exact = self._unrounded({name: tensor.double() for name, tensor in tensors.items()}).double()
        tolerance = 0.0
        if self.dtype.is_floating_point:
            of_sums = 5e-3 if "math" in self.words else 1e-10 if self.dtype == torch.float64 else 2e-4
            tolerance = max(2 * torch.finfo(self.dtype).eps, of_sums)
        typical = exact.nan_to_num(0, 0, 0).square().mean().sqrt().item()
        got = tensors[self.signature.output].double()
        return int(got.numel() - torch.isclose(got, exact, tolerance, tolerance * typical).count_nonzero())


@dataclass
class Row:
    """One line's outcome. A row with an error has no ratio."""

    suite: str
    name: str
    line: str
    error: str = ""
    family: str = ""
    config: str = ""
    stored_us: float | None = None
    own_us: float | None = None
    pytorch_us: dict[str, float] = field(default_factory=dict)
    ratio: float | None = None


def measure(row: Row, launch: warptune.Launch) -> None:
    row.family, row.config, row.stored_us = launch.family, launch.config, launch.time_us
    problem = Problem(launch.problem, launch.signature)
    first = problem.random_tensors()

    def own(tensors: Tensors) -> None:
        launch(**tensors, **problem.scalars)

    own(first)
    torch.backends.cudnn.benchmark = False
    if wrong := problem.count_wrong(first):
        row.error = f"{wrong} wrong elements"
        return

    count = max(2, sets_needed(sum(tensor.nbytes for tensor in first.values())))
    sets = [first, *(problem.random_tensors() for _ in range(count - 1))]
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = "math" in problem.words
    times = race({"own": own, **problem.ways()}, sets, launch.time_us or launch.predicted_us)
    row.own_us, row.pytorch_us = times.pop("own"), times
    row.ratio = min(times.values()) / row.own_us


HEADER = "| problem | own µs | PyTorch µs | ratio | stored / measured | family |\n|---|--:|--:|--:|--:|---|"


def table_row(row: Row, label: str) -> str:
    if not (row.ratio and row.own_us):
        return f"| {label} | - | - | **{row.error}** | - | `{row.family or '-'}` |"
    stored = f"{row.stored_us / row.own_us:.3f}" if row.stored_us else "-"
    times = f"{row.own_us:.1f} | {min(row.pytorch_us.values()):.1f}"
    return f"| {label} | {times} | {row.ratio:.3f} | {stored} | `{row.family}` |"


def summary(rows: Sequence[Row]) -> str:
    sentences = []
    if ratios := [row.ratio for row in rows if row.ratio]:
        geomean, median = statistics.geometric_mean(ratios), statistics.median(ratios)
        on_par = sum(ratio >= ON_PAR for ratio in ratios)
        sentences.append(f"Ratio: geomean {geomean:.3f}, median {median:.3f}, worst {min(ratios):.3f}.")
        sentences.append(f"{on_par} of {len(rows)} ({on_par / len(rows):.0%}) are at {ON_PAR} or more.")
    if stored := [row.stored_us / row.own_us for row in rows if row.stored_us and row.own_us]:
        sentences.append(f"Stored over measured time: median {statistics.median(stored):.3f}.")
    if len(ratios) < len(rows):
        sentences.append(f"**{len(rows) - len(ratios)} of {len(rows)} failed.**")
    return " ".join(sentences)


def rows_of(suite: Path, only: re.Pattern[str]) -> list[Row]:
    rows = []
    for line in map(str.strip, suite.read_text().splitlines()):
        if line and not line.startswith("#") and only.search(line):
            name = re.search(r"\sname=(\S+)", line)
            rows.append(Row(suite.stem, name[1] if name else line, line))
    return rows


def tune(client: warptune.Client, rows: Sequence[Row], budget: float | None) -> bool:
    """One job lets the server compile later problems' kernels while it times earlier ones."""
    start, job = time.monotonic(), client.tune([row.line for row in rows], budget=budget)
    try:
        job.wait()
    except warptune.Error as error:
        print(f"**Some problems could not be tuned:** {error}\n", flush=True)
        return False
    except KeyboardInterrupt:
        job.cancel()
        raise
    print(f"Tuned {len(rows)} problems in {time.monotonic() - start:.1f} s.\n", flush=True)
    return True


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a regular expression: {error}") from None


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", type=Path, metavar="SUITE", help="a file of problems, without sweeps")
    parser.add_argument("--only", type=pattern, default="", metavar="REGEX", help="take only the lines that match")
    parser.add_argument("--budget", type=float, metavar="SECONDS", help="the longest search for one problem")
    parser.add_argument("--no-tune", action="store_true", help="race what lookups give now")
    parser.add_argument("--worst", type=int, default=10, metavar="N", help="how many of the lowest ratios to list")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save the rows here, after each problem")
    arguments = parser.parse_args()
    for suite in arguments.suites:
        if not suite.is_file():
            parser.error(f"{suite} is not a file")
    arguments.rows = [rows for suite in arguments.suites if (rows := rows_of(suite, arguments.only))]
    if not arguments.rows:
        parser.error("no line is left to run; check the suites and --only")
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU; run this on a machine that has one")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    if arguments.json:
        arguments.json.parent.mkdir(parents=True, exist_ok=True)
    client = warptune.Client()
    is_tuned = arguments.no_tune or tune(client, [row for rows in arguments.rows for row in rows], arguments.budget)

    machine = f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}"
    print(machine)
    torch.manual_seed(0)
    done: list[Row] = []
    for rows in arguments.rows:
        print(f"\n### {rows[0].suite}\n\n{HEADER}")
        for row in rows:
            try:
                measure(row, client.lookup(row.line, libraries=False))
            except Exception as error:  # The other problems are still worth their time.
                row.error = f"{type(error).__name__}: {error}".splitlines()[0]
            print(table_row(row, row.name), flush=True)
            done.append(row)
            if arguments.json:
                arguments.json.write_text(json.dumps({"machine": machine, "rows": [*map(asdict, done)]}) + "\n")
            torch.cuda.empty_cache()
        print(f"\n{summary(rows)}")

    if len(arguments.rows) > 1:
        print(f"\n### All suites\n\n{summary(done)}")
    if arguments.worst > 0:
        worst = sorted(done, key=lambda row: row.ratio or 0)[: arguments.worst]
        print(
            f"\n### The worst {len(worst)}\n\n{HEADER}", *(table_row(row, f"`{row.line}`") for row in worst), sep="\n"
        )
    return int(not is_tuned or any(row.error for row in done))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except warptune.Error as error:
        sys.exit(f"against_pytorch.py: {error}")
