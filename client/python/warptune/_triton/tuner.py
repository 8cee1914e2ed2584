"""Chooses a Triton kernel's configuration for each call: from memory, from the server, or by a search."""

import dataclasses
import functools
import os
import sys
import threading
import time
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import torch
import triton
from triton.runtime.autotuner import Autotuner

from .._client import Client
from .._errors import FailedPreconditionError, InvalidArgumentError
from .._job import Result
from . import server
from .builds import Build, UnsupportedError, compile_all, config_text, jit_function_of, prepare
from .fingerprint import fingerprint
from .ir import accesses_of
from .local_check import LocalCheck
from .memory import Checks, Memory
from .values import is_zero

_CHECK_VERSION = 2  # Raise it when winners that earlier checks let through must not be served.


@functools.cache
def _default_client() -> Client:
    return Client()


def _is_capturing() -> bool:
    return bool(torch.cuda.is_available() and torch.cuda.is_current_stream_capturing())


@dataclasses.dataclass
class _Call:
    """A call for which no configuration has been chosen yet."""

    key: Hashable
    named: dict[str, Any]
    """The kernel's arguments, whether given by position or by name."""
    kwargs: dict[str, Any]
    configs: dict[str, Any]
    """The configurations that pruning leaves, by their text."""
    builds: list[Build] = dataclasses.field(default_factory=list)


class Tuner(Autotuner):  # type: ignore[misc]
    """What `autotune` makes of a kernel. It is called as Triton's own tuner is.

    Attributes:
        best_config: The configuration of the last call.
        results: The outcome of each search that this process has run, by its problem line.
    """

    def __init__(
        self, fn: Any, configs: Sequence[Any], key: Sequence[str], checks: Checks, client: Client | None, **options: Any
    ) -> None:
        lists = checks.reset_to_zero, checks.restore_value
        super().__init__(fn, fn.arg_names, list(configs), key, *lists, **options)
        self.results: dict[str, Result] = {}
        self._name, self._checks, self._client = self.base_fn.__name__, checks, client
        self._has_own_timing = any(options.get(name) for name in ("pre_hook", "post_hook", "do_bench"))
        self._left_to_triton: set[Hashable] = set()
        # By key, winners that serve only calls in which the same arguments are zero.
        self._winners_on_zeros: dict[Hashable, dict[tuple[str, ...], Any]] = {}
        # By key, what the last call ran while tuning waits for informative data.
        self._provisional: dict[Hashable, Any] = {}
        self._lock = threading.RLock()
        self._is_hidden_from_dynamo = False

    @property
    def user_defined_pre_hook(self) -> bool:
        """PyTorch's compiler tunes a kernel itself, with no check, unless this is true. Then it calls `run`."""
        if self._checks.reference and torch._guards.active_fake_mode():
            raise FailedPreconditionError(
                f"{self._name} has a reference=, which PyTorch would not check in a traced triton_op or wrap_triton; "
                "call the kernel directly or in a torch.library.custom_op"
            )
        return bool(self._has_pre_hook or self._checks.reference)

    @user_defined_pre_hook.setter
    def user_defined_pre_hook(self, value: bool) -> None:
        self._has_pre_hook = value

    def run(self, *args: Any, **kwargs: Any) -> Any:
        # Under torch.compile, this runs after a graph break. Importing dynamo to say so would take seconds.
        if self._checks.reference and not self._is_hidden_from_dynamo and "torch._dynamo" in sys.modules:
            self._is_hidden_from_dynamo = True
            self.run = torch.compiler.disable(self.run)  # type: ignore[method-assign]
            return self.run(*args, **kwargs)
        if len(self.configs) == 1 and not self._checks.reference:
            return super().run(*args, **kwargs)
        named = dict(zip(self.arg_names, args, strict=False)) | {k: v for k, v in kwargs.items() if k in self.arg_names}
        key = (
            *[named[name] for name in self.keys if name in named],
            *[str(v.dtype) for v in named.values() if hasattr(v, "dtype")],
        )
        config = self.cache.get(key)
        if config is None and key not in self._left_to_triton:
            with self._lock:
                config = self._known(key, named) or self._choose(key, named, args, kwargs)
        if config is None:
            return super().run(*args, **kwargs)
        self.best_config = config
        if config.pre_hook:
            config.pre_hook(named | kwargs | config.all_kwargs())
        return self.fn.run(*args, **kwargs, **config.all_kwargs())

    def _known(self, key: Hashable, named: dict[str, Any]) -> Any:
        if key in self.cache:
            return self.cache[key]
        for zeros, config in self._winners_on_zeros.get(key, {}).items():
            has_tensors = any(isinstance(named.get(name), torch.Tensor) for name in zeros)
            if not (has_tensors and _is_capturing()) and all(is_zero(named.get(name)) for name in zeros):
                return config
        return None

    def _choose(self, key: Hashable, named: dict[str, Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """The configuration for this call, or None to let Triton tune."""
        self.nargs: dict[str, Any] | None = dict(zip(self.arg_names, args, strict=False))
        call = _Call(key, named, kwargs, {config_text(config): config for config in self.prune_configs(kwargs)})
        self.nargs = None
        if kwargs.get("warmup"):  # It only compiles.
            return next(iter(call.configs.values()))
        is_first = key not in self._provisional and key not in self._winners_on_zeros
        start = time.monotonic()
        try:
            config = self._tune(call)
        except UnsupportedError as error:
            if self._checks.reference:
                raise FailedPreconditionError(
                    f"{self._name} cannot be checked against its reference, since {error}; remove reference= to run "
                    "it unchecked"
                ) from None
            warnings.warn(f"{self._name} is left to Triton's own tuner, unchecked: {error}", stacklevel=4)
            self._left_to_triton.add(key)
            return None
        self.bench_time = time.monotonic() - start
        # Triton resets the arguments after tuning, and not on later calls.
        if is_first and len(self.configs) > 1:
            self._call_pre_hook(named | kwargs | config.all_kwargs(), reset_only=True)
        return config

    def _call_pre_hook(self, arguments: dict[str, Any], **options: bool) -> None:
        if self._has_pre_hook:
            self.pre_hook(arguments, **options)
        elif options:
            for name in self.reset_to_zero:
                if arguments.get(name) is not None:
                    arguments[name].zero_()

    def _tune(self, call: _Call) -> Any:
        first = next(iter(call.configs.values()))
        if len(call.configs) == 1 and not self._checks.reference:
            return self._remember(call, (), config_text(first))
        has_hooks = self._has_own_timing or any(config.pre_hook for config in call.configs.values())
        if not has_hooks and (stored := self._stored(call, ())):
            return self._remember(call, (), stored)
        if _is_capturing():
            return self._choose_in_capture(call)

        call.builds = [prepare(self.fn, config, call.named, call.kwargs) for config in call.configs.values()]
        if all(0 in build.grid for build in call.builds):
            return first  # Nothing is launched.
        worker = None if has_hooks else server.start_worker(self._client or _default_client())
        compile_all(call.builds)
        if worker:
            worker.join()
        if not any(build.kernel for build in call.builds):
            reasons = "".join(f"\n  {build.config}: {build.error}" for build in call.builds)
            raise FailedPreconditionError(f"no configuration of {self._name} compiles:{reasons}")
        hooks = UnsupportedError("it has a hook or a do_bench, which only this process can call")
        if has_hooks and not self._checks.reference:
            raise hooks

        memory = self._memory(call, may_vary=True)
        zeros = self._local_check(call, memory).limiting_zeros()
        if zeros is None:
            return self._choose_for_this_call(call)
        try:
            if has_hooks:
                raise hooks
            winner = (zeros and self._stored(call, zeros)) or self._search(call, zeros, memory)
        except UnsupportedError as error:
            if not self._checks.reference and not self._checks.ignore:
                raise
            winner = self._search_here(call, memory, str(error))
        return self._remember(call, zeros, winner)

    def _remember(self, call: _Call, zeros: tuple[str, ...], winner: str) -> Any:
        if zeros:
            self._winners_on_zeros.setdefault(call.key, {})[zeros] = call.configs[winner]
        else:
            self.cache[call.key] = call.configs[winner]
        return call.configs[winner]

    def _choose_in_capture(self, call: _Call) -> Any:
        """Reuses an earlier choice, since nothing can be launched or read while a graph is captured."""
        earlier = [*self._winners_on_zeros.get(call.key, {}).values(), self._provisional.get(call.key)]
        if earlier[0] is None or self._checks.reference:
            raise InvalidArgumentError(
                f"{self._name} cannot be tuned while a CUDA graph is captured; call it once before, on real data"
            )
        return earlier[0]

    def _memory(self, call: _Call, *, may_vary: bool) -> Memory:
        if any(build.kernel and "ttir" not in build.kernel.asm for build in call.builds):
            raise UnsupportedError("it is written in Gluon, so its inputs cannot be told from its outputs")
        compiled = [(build.kernel.asm["ttir"], build.parameters) for build in call.builds if build.kernel]
        if any("tt.int_to_ptr" in ttir for ttir, _ in compiled):
            raise UnsupportedError("it makes pointers of integers, so its data cannot be copied")
        accesses = accesses_of(compiled)
        if not accesses.written:
            raise UnsupportedError("it writes none of its arguments")
        return Memory(call.builds[0].arguments | call.named, accesses, self._checks, may_vary=may_vary)

    def _local_check(self, call: _Call, memory: Memory) -> LocalCheck:
        def launch(text: str, copies: dict[str, Any]) -> None:
            config = call.configs[text]
            arguments = call.named | call.kwargs | copies | config.all_kwargs()
            if config.pre_hook:
                config.pre_hook(arguments)
            self._call_pre_hook(arguments)
            self.fn.run(**arguments)
            if self.user_defined_post_hook:
                self.post_hook(arguments, exception=None)

        return LocalCheck(call.builds, memory, launch)

    def _choose_for_this_call(self, call: _Call) -> Any:
        check = self._local_check(call, self._memory(call, may_vary=False))
        config = call.configs[next(check.passing())]
        if call.key not in self._provisional:
            warnings.warn(
                f"{self._name} is not tuned yet: on this call's data its outputs are constant, unchanged or NaN, so a "
                "wrong configuration would pass. Each call is checked on its own, which is slow, until one has "
                "informative data. To tune on any data, pass check=False.",
                stacklevel=6,
            )
        self._provisional[call.key] = config
        return config

    def _problem(self, call: _Call, zeros: tuple[str, ...]) -> dict[str, Any]:
        return server.problem_of(self._name, self.keys, call.named, call.configs, zeros)

    @functools.cached_property
    def _variants_hash(self) -> str:
        checks = self._checks
        rules = fingerprint(checks.reference), checks.tolerances, sorted(checks.ignore)
        code = triton.__version__, jit_function_of(self.fn).cache_key
        return server.sha256(repr((_CHECK_VERSION, code, rules, self.reset_to_zero, self.restore_value)))

    def _stored(self, call: _Call, zeros: tuple[str, ...]) -> str | None:
        hashed = self._variants_hash
        if os.environ.get("WARPTUNE_FRESH") == "1":
            return None
        return server.stored_winner(self._client or _default_client(), self._problem(call, zeros), hashed)

    def _search(self, call: _Call, zeros: tuple[str, ...], memory: Memory) -> str:
        client, problem = self._client or _default_client(), self._problem(call, zeros)
        try:
            result = server.search(client, problem, self._variants_hash, call.builds, memory)
        except FailedPreconditionError as error:
            if "unwritten" in str(error) and self._checks.reference:
                raise FailedPreconditionError(f"{self._name}: {error}{memory.advice_on_unwritten()}") from None
            if "no majority" not in str(error):
                raise
            raise FailedPreconditionError(f"{self._name}: {error}\n{memory.advice_on_mismatch()}") from None
        assert result.own
        self.results[result.problem] = result
        if result.failed:
            ran = result.failed > sum(not build.can_launch() for build in call.builds)
            warnings.warn(
                f"{result.failed} of {result.tried} configurations failed; `warptune results {result.problem} "
                f"--trials` says why. {memory.advice_on_mismatch() if ran and memory.compared else ''}".strip(),
                stacklevel=6,
            )
        return result.own.config

    def _search_here(self, call: _Call, memory: Memory, cause: str) -> str:
        """Checks in this process, and has Triton time those that pass."""
        check = self._local_check(call, memory)
        passing = list(check.passing())
        failures = f" These failed:{check.reasons()}\n{memory.advice_on_mismatch()}" if check.failures else ""
        warnings.warn(
            f"{self._name} is checked and timed in this process, and not stored: {cause}.{failures}", stacklevel=6
        )
        if len(passing) == 1:
            return passing[0]
        arguments, self.nargs = call.named | call.kwargs | memory.copies(), {}
        return min(passing, key=lambda text: self._bench(config=call.configs[text], **arguments))
