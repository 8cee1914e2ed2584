"""Specializes a Triton kernel's configurations for a call, and compiles them in parallel."""

import contextlib
import dataclasses
import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
import triton
from triton.runtime.autotuner import Heuristics
from triton.runtime.jit import JITFunction

from .._dtypes import FORMATS
from .hooks import cleared_by
from .unsupported import UnsupportedError

SCALAR_TYPES = {each.triton_scalar: each.name for each in FORMATS if each.triton_scalar}
"""The format of each type of scalar in a Triton kernel's signature."""
SCALAR_TYPES |= {"i1": "u8", "u1": "u8", "f32": "f32"}


def is_descriptor(value: Any) -> bool:
    """Triton and Gluon each have a class for them."""
    return hasattr(value, "block_shape")


def copy_of(descriptor: Any, base: torch.Tensor) -> Any:
    """A descriptor of `base` that later changes to this one leave alone."""
    sizes = {name: [*getattr(descriptor, name)] for name in ("shape", "strides", "block_shape")}
    return dataclasses.replace(descriptor, base=base, **sizes)


def tensor_of(value: Any) -> Any:
    """The tensor that a descriptor describes. Any other argument stays as it is."""
    return value.base if is_descriptor(value) else value


def config_text(config: Any) -> str:
    return ",".join(f"{name}={value}" for name, value in config.all_kwargs().items())


def jit_function_of(fn: Any) -> Any:
    while isinstance(fn, Heuristics):
        fn = fn.fn
    if not isinstance(fn, JITFunction) or not hasattr(fn, "_pack_args"):
        raise UnsupportedError("it needs a compiled triton.jit function, and Triton 3.5 or later")
    return fn


def _shared_bytes_of_gpu() -> float:
    return torch.cuda.get_device_properties().shared_memory_per_block_optin if torch.cuda.is_available() else math.inf


@dataclasses.dataclass(eq=False)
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
    cleared: set[str]
    """The arguments that its hook sets to zero before each launch."""
    kernel: Any = None
    error: str = ""

    def lacks_shared_memory(self) -> bool:
        return bool(self.kernel and self.kernel.metadata.shared > _shared_bytes_of_gpu())

    def tensor_maps(self) -> dict[str, dict[str, Any] | None]:
        """What the compiler says of each descriptor's CUtensorMap. Before Hopper a descriptor has none."""
        names = [name for name in self.parameters if is_descriptor(self.arguments[name])]
        return dict(
            zip(names, getattr(self.kernel.metadata, "tensordesc_meta", None) or [None] * len(names), strict=True)
        )

    def ir(self) -> str:
        """The first form after inlining. A Gluon kernel has no TTIR."""
        return str(self.kernel.asm.get("ttir") or self.kernel.asm["ttgir"])

    def parameters_in_ir(self) -> list[str]:
        """The argument that each parameter of the compiled function points to. A descriptor's sizes have none."""
        names, maps = [], self.tensor_maps()
        for name in self.parameters:
            rank = len(self.arguments[name].shape) if name in maps else 0
            names += [name] + [""] * (2 * rank if maps.get(name, True) else 4 * rank + 1)
        return names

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


def prepare(fn: Any, config: Any, named: dict[str, Any], kwargs: dict[str, Any], *, knows_hook: bool) -> Build:
    """Specializes as JITFunction.run does, so that Triton finds the winner in its cache.

    With `knows_hook`, it raises UnsupportedError unless the server can do what the configuration's hook does.
    """
    if conflicts := kwargs.keys() & config.kwargs.keys():
        raise ValueError(f"{', '.join(sorted(conflicts))} is both passed and tuned; leave it out of the call")
    given = named | kwargs | config.all_kwargs()
    bases = [tensor_of(value) for value in named.values()]
    cleared: set[str] = set()
    if config.pre_hook:
        try:
            cleared = cleared_by(config.pre_hook, given)
        except UnsupportedError:
            if knows_hook:
                raise
    if any(base is not tensor_of(value) for base, value in zip(bases, named.values(), strict=True)):
        raise UnsupportedError("its pre_hook gives a descriptor another tensor")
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
            kind in SCALAR_TYPES
            or (kind.startswith(("*", "tensordesc")) and isinstance(tensor_of(arguments[name]), torch.Tensor))
        ):
            raise UnsupportedError(f"its argument {name} is no number, PyTorch tensor or descriptor of one")
    source = function.ASTSource(function, signature, constants, attributes)
    extents = [int(extent) for extent in (grid(arguments) if callable(grid) else grid)]
    # The next configuration's hook changes the descriptors again.
    kept = {name: copy_of(each, each.base) if is_descriptor(each) else each for name, each in arguments.items()}
    return Build(config_text(config), function, source, target, options.__dict__, kept, parameters, extents, cleared)


def compile_all(builds: Sequence[Build]) -> None:
    """Compiles in threads, since Triton's compiler releases the GIL for most of its time."""
    triton.runtime.cache.triton_key()  # It hashes all of Triton, and each thread would do so again.
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        pool.submit(builds[0].make_launcher)
        list(pool.map(Build.compile, builds))
