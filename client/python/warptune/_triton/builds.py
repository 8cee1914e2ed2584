"""Specializes a Triton kernel's configurations for a call, and compiles them in parallel."""

import contextlib
import dataclasses
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
import triton
from triton.runtime.autotuner import Heuristics
from triton.runtime.jit import JITFunction

from .._dtypes import FORMATS

SCALAR_TYPES = {each.triton_scalar: each.name for each in FORMATS if each.triton_scalar}
"""The format of each type of scalar in a Triton kernel's signature."""
SCALAR_TYPES |= {"i1": "u8", "u1": "u8", "f32": "f32"}


class UnsupportedError(Exception):
    """The server cannot launch this kernel."""


def config_text(config: Any) -> str:
    return ",".join(f"{name}={value}" for name, value in config.all_kwargs().items())


def jit_function_of(fn: Any) -> Any:
    while isinstance(fn, Heuristics):
        fn = fn.fn
    if not isinstance(fn, JITFunction) or not hasattr(fn, "_pack_args"):
        raise UnsupportedError("it needs a compiled triton.jit function, and Triton 3.5 or later")
    return fn


@dataclasses.dataclass
class Build:
    """One configuration, specialized for one call's arguments."""

    config: str
    function: Any
    source: Any
    target: Any
    options: dict[str, Any]
    arguments: dict[str, Any]
    parameters: dict[str, str]
    """The type of each argument that is not compiled in."""
    grid: Sequence[int]
    kernel: Any = None
    error: str = ""

    def can_launch(self) -> bool:
        """Whether it compiled, and the GPU has the shared memory that it needs."""
        if not self.kernel or not torch.cuda.is_available():
            return bool(self.kernel)
        return bool(self.kernel.metadata.shared <= torch.cuda.get_device_properties().shared_memory_per_block_optin)

    def compile(self) -> None:
        if 0 in self.grid:
            self.error = "its grid is empty"
            return
        try:
            self.kernel = triton.compile(self.source, target=self.target, options=self.options)
        except Exception as error:
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            lines = str(cause).strip().splitlines() or [type(error).__name__]
            self.error = lines[-1]
            if node := getattr(error, "node", None):
                first = next(n for n, text in enumerate(self.function.raw_src) if text.lstrip().startswith("def "))
                line = self.function.starting_line_number + first + node.lineno - 1
                self.error = f"{self.function.fn.__code__.co_filename}:{line}: {self.error}"

    def make_launcher(self) -> None:
        """Triton builds a C extension for a kernel's first launch, which all its configurations share."""
        # This fails for lack of metadata, but only after it has cached the extension. A launch reports other errors.
        with contextlib.suppress(Exception):
            triton.runtime.driver.active.launcher_cls(self.source, None)


def prepare(fn: Any, config: Any, named: dict[str, Any], kwargs: dict[str, Any]) -> Build:
    """Specializes as JITFunction.run does, so that Triton finds the winner in its cache."""
    if conflicts := kwargs.keys() & config.kwargs.keys():
        raise ValueError(f"{', '.join(sorted(conflicts))} is both passed and tuned; leave it out of the call")
    given = named | kwargs | config.all_kwargs()
    function = jit_function_of(fn)
    while fn is not function:
        for name, heuristic in fn.values.items():
            given[name] = heuristic(given)
        fn = fn.fn
    grid = given.pop("grid")
    given.pop("warmup", None)
    given["debug"] = given.get("debug", function.debug) or triton.knobs.runtime.debug
    if hasattr(triton.knobs.compilation, "instrumentation_mode"):
        given["instrumentation_mode"] = triton.knobs.compilation.instrumentation_mode

    *_, target, backend, binder = function.device_caches[triton.runtime.driver.active.get_current_device()]
    if target.backend != "cuda":
        raise UnsupportedError("it is not for CUDA")
    arguments, specialization, options = binder(**given)
    options, signature, constants, attributes = function._pack_args(backend, given, arguments, specialization, options)
    parameters = {name: kind for name, kind in signature.items() if kind != "constexpr"}
    for name, kind in parameters.items():
        if not isinstance(kind, str) or not (
            kind in SCALAR_TYPES or (kind.startswith("*") and hasattr(arguments[name], "untyped_storage"))
        ):
            raise UnsupportedError(f"its argument {name} is neither a number nor a PyTorch tensor")
    source = function.ASTSource(function, signature, constants, attributes)
    extents = [int(extent) for extent in (grid(arguments) if callable(grid) else grid)]
    return Build(config_text(config), function, source, target, options.__dict__, dict(arguments), parameters, extents)


def compile_all(builds: Sequence[Build]) -> None:
    """Compiles in threads, since Triton's compiler releases the GIL for most of its time."""
    triton.runtime.cache.triton_key()  # It hashes all of Triton, and each thread would do so again.
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        pool.submit(builds[0].make_launcher)
        list(pool.map(Build.compile, builds))
