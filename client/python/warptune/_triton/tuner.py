"""Chooses a Triton kernel's configuration for each call: from memory, from the server, or by a search."""

import dataclasses
import functools
import math
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
import triton
from triton.runtime.autotuner import Autotuner

from .._client import Client
from .._errors import FailedPreconditionError, InvalidArgumentError
from .._fingerprint import fingerprint
from .._job import Result
from . import server
from .builds import Build, compile_all, config_text, is_descriptor, jit_function_of, prepare
from .ir import accesses_of
from .local_check import LocalCheck
from .memory import Checks, Memory
from .rounds import LONGEST_SHORT_LIST, Rounds
from .unsupported import UnsupportedError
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
    """Those that are compiled. Of a long list, those of one round."""
    rounds: Rounds | None = None


class Tuner(Autotuner):  # type: ignore[misc]
    """What `autotune` makes of a kernel. It is called as Triton's own tuner is.

    Attributes:
        best_config: The configuration of the last call.
        configs_timings: For each configuration that the last search tried, its median time and the ends of its 95%
            interval, in milliseconds. They are infinite if it failed.
        results: The outcome of each search that this process has run, by its problem line.
    """

    def __init__(
        self,
        fn: Any,
        configs: Sequence[Any],
        key: Sequence[str],
        checks: Checks,
        client: Client | None,
        budget: float | None,
        **options: Any,
    ) -> None:
        lists = checks.reset_to_zero, checks.restore_value
        super().__init__(fn, fn.arg_names, list(configs), key, *lists, **options)
        self.results: dict[str, Result] = {}
        self._name, self._checks, self._client = self.base_fn.__name__, checks, client
        self._budget = budget
        self._key_places = [(self.arg_names.index(name), name) for name in self.keys if name in self.arg_names]
        self._timings: Callable[[], dict[Any, list[float]]] | None = None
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

    @property
    def configs_timings(self) -> dict[Any, list[float]]:
        if self._timings is None:
            raise AttributeError("configs_timings")
        return self._timings()

    @configs_timings.setter
    def configs_timings(self, timings: dict[Any, list[float]]) -> None:
        self._timings = lambda: timings

    def _note_timings(self, call: _Call, fetch: Callable[[], server.Timings]) -> None:
        """The server is asked only if someone wants them."""
        configs, keys = call.configs, ("median_us", "low_us", "high_us")
        self._timings = functools.cache(
            lambda: {
                configs[text]: [timing[key] / 1e3 if timing else math.inf for key in keys]
                for text, timing in fetch().items()
                if text in configs
            }
        )

    def run(self, *args: Any, **kwargs: Any) -> Any:
        # Under torch.compile, this runs after a graph break. Importing dynamo to say so would take seconds.
        if self._checks.reference and not self._is_hidden_from_dynamo and "torch._dynamo" in sys.modules:
            self._is_hidden_from_dynamo = True
            self.run = torch.compiler.disable(self.run)  # type: ignore[method-assign]
            return self.run(*args, **kwargs)
        if len(self.configs) == 1 and not self._checks.reference:
            return super().run(*args, **kwargs)
        # This runs on every call.
        count = len(args)
        words = [
            args[at] if at < count else kwargs[name] for at, name in self._key_places if at < count or name in kwargs
        ]
        for value in *args, *kwargs.values():
            if (dtype := getattr(value, "dtype", None)) is not None:
                words.append(str(dtype))
            elif type(value) is not int and is_descriptor(value):
                words.append(str(value.base.dtype))
        config = self.cache.get(key := tuple(words))
        if config is None and key not in self._left_to_triton:
            named = dict(zip(self.arg_names, args, strict=False)) | {
                k: v for k, v in kwargs.items() if k in self.arg_names
            }
            with self._lock:
                config = self._known(key, named) or self._choose(key, named, args, kwargs)
        if config is None:
            return super().run(*args, **kwargs)
        self.best_config = config
        if config.pre_hook:
            config.pre_hook({**dict(zip(self.arg_names, args, strict=False)), **kwargs, **config.all_kwargs()})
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
        start, self._timings = time.monotonic(), None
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
        if triton.knobs.autotuning.print and is_first:
            self._print_choice(key, config)
        # Triton resets the arguments after tuning, and not on later calls.
        if is_first and len(self.configs) > 1:
            self._call_pre_hook(named | kwargs | config.all_kwargs(), reset_only=True)
        return config

    def _print_choice(self, key: Hashable, chosen: Any) -> None:
        """The last lines are Triton's own, which people search their logs for."""
        for config, (median, *_) in getattr(self, "configs_timings", {}).items():
            outcome = "it failed" if math.isinf(median) else f"{median:.4g} ms"
            print(f"Autotuning kernel {self._name} with config {config}: {outcome}")
        print(
            f"Triton autotuning for function {self._name},\nwith key as {key},\n"
            f"finished after {self.bench_time:.2f}s,\nbest config selected: {chosen};"
        )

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
        if not self._has_own_timing and (stored := self._stored(call, ())):
            return self._remember(call, (), stored)
        if _is_capturing():
            return self._choose_in_capture(call)

        obstacle = self._prepare(call)
        if all(0 in build.grid for build in call.builds):
            return first  # Nothing is launched.
        self._compile(call, on_server=obstacle is None)
        memory = self._memory(call, may_vary=True, adds_signs=True)
        if memory.has_added_signs and not self._local_check(call, memory).has_finite_outputs():
            memory = self._memory(call, may_vary=True)  # It may take a root or a logarithm.
        zeros = self._local_check(call, memory).limiting_zeros()
        if zeros is None:
            return self._choose_for_this_call(call)
        try:
            if obstacle:
                raise obstacle
            winner = (zeros and self._stored(call, zeros)) or self._search(call, zeros, memory)
        except UnsupportedError as error:
            if not self._checks.reference and not self._checks.ignore:
                raise
            winner = self._search_here(call, memory, str(error))
        return self._remember(call, zeros, winner)

    def _prepare(self, call: _Call) -> UnsupportedError | None:
        """Returns what keeps the search in this process, if a reference makes that worth while. Otherwise it raises."""
        try:
            if self._has_own_timing:
                raise UnsupportedError("its decorator has a hook or a do_bench, which only this process can call")
            call.builds = [
                prepare(self.fn, each, call.named, call.kwargs, knows_hook=True) for each in call.configs.values()
            ]
        except UnsupportedError as error:
            if not self._checks.reference:
                raise
            call.builds = [
                prepare(self.fn, each, call.named, call.kwargs, knows_hook=False) for each in call.configs.values()
            ]
            return error
        return None

    def _compile(self, call: _Call, *, on_server: bool) -> None:
        builds, worker = call.builds, server.start_worker(self._server) if on_server else None
        if on_server and self._budget is not None and len(builds) > LONGEST_SHORT_LIST:
            call.rounds = Rounds(self._server, builds, self._budget)
            call.builds = call.rounds.compile_next()
        else:
            compile_all(builds)
        if worker:
            worker.join()
        if not any(build.kernel for build in call.builds):
            reasons = "".join(f"\n  {build.config}: {build.error}" for build in builds)
            raise FailedPreconditionError(f"no configuration of {self._name} compiles:{reasons}")

    @property
    def _server(self) -> Client:
        return self._client or _default_client()

    def _remember(self, call: _Call, zeros: tuple[str, ...], winner: str) -> Any:
        if zeros:
            self._winners_on_zeros.setdefault(call.key, {})[zeros] = call.configs[winner]
        else:
            self.cache[call.key] = call.configs[winner]
        return call.configs[winner]

    def _choose_in_capture(self, call: _Call) -> Any:
        """Reuses an earlier choice, since nothing can be launched or read while a graph is captured."""
        on_zeros = self._winners_on_zeros.get(call.key, {})
        earlier = [
            config
            for zeros, config in on_zeros.items()
            if all(isinstance(value, torch.Tensor) or is_zero(value) for value in map(call.named.get, zeros))
        ] or [None if on_zeros else self._provisional.get(call.key)]
        if earlier[0] is None or self._checks.reference:
            raise InvalidArgumentError(
                f"{self._name} cannot be tuned while a CUDA graph is captured; call it once before, on real data"
            )
        return earlier[0]

    def _memory(self, call: _Call, *, may_vary: bool, adds_signs: bool = False) -> Memory:
        accesses = accesses_of(
            (each.ir(), each.parameters_in_ir(), each.cleared) for each in call.builds if each.kernel
        )
        if not accesses.written:
            raise UnsupportedError("it writes none of its arguments")
        return Memory(
            call.builds[0].arguments | call.named, accesses, self._checks, may_vary=may_vary, adds_signs=adds_signs
        )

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
        hooks = [fingerprint(hook) for hook in dict.fromkeys(config.pre_hook for config in self.configs) if hook]
        if hooks:
            hooks.append(repr([config.pre_hook is None for config in self.configs]))
        return server.sha256(repr((_CHECK_VERSION, code, rules, self.reset_to_zero, self.restore_value, *hooks)))

    def _stored(self, call: _Call, zeros: tuple[str, ...]) -> str | None:
        hashed = self._variants_hash
        if os.environ.get("WARPTUNE_FRESH") == "1":
            return None
        client, problem = self._server, self._problem(call, zeros)
        if winner := server.stored_winner(client, problem, hashed):
            self._note_timings(call, lambda: server.stored_timings(client, problem))
        return winner

    def _search(self, call: _Call, zeros: tuple[str, ...], memory: Memory) -> str:
        client, problem, first = self._server, self._problem(call, zeros), call.builds

        def search(builds: list[Build], *, trials_only: bool) -> Result:
            call.builds = builds
            data = memory if builds == first else self._memory(call, may_vary=True)
            return server.search(client, problem, self._variants_hash, builds, data, trials_only=trials_only)

        def try_out(builds: list[Build]) -> server.Timings:
            return server.timings_of(client, search(builds, trials_only=True).id)

        try:
            result = search(call.rounds.finalists(first, try_out) if call.rounds else first, trials_only=False)
        except FailedPreconditionError as error:
            if "unwritten" in str(error) and self._checks.reference:
                raise FailedPreconditionError(f"{self._name}: {error}{memory.advice_on_unwritten()}") from None
            if "no majority" not in str(error):
                raise
            raise FailedPreconditionError(f"{self._name}: {error}\n{memory.advice_on_mismatch()}") from None
        assert result.own
        self.results[result.problem] = result
        earlier = call.rounds.timings if call.rounds else {}
        self._note_timings(call, lambda: earlier | server.timings_of(client, result.id))
        if call.rounds:
            tried, failed, where = (
                len(earlier),
                len(call.rounds.failures()) + result.failed,
                "`warptune jobs` lists the rounds",
            )
            builds = call.rounds.failures()
        else:
            builds, where = call.builds, f"`warptune results {result.problem} --trials` says why"
            tried, failed = result.tried, result.failed
        if failed := failed - sum(build.lacks_shared_memory() for build in builds):
            ran = failed > sum(not build.kernel for build in builds)
            advice = memory.advice_on_mismatch() if ran and memory.compared else ""
            warnings.warn(f"{failed} of {tried} configurations failed; {where}. {advice}".strip(), stacklevel=6)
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
        copies = memory.copies()  # A table of pointers does not keep its targets.
        arguments, self.nargs = call.named | call.kwargs | memory.as_arguments(copies), {}
        timings = {call.configs[text]: self._bench(config=call.configs[text], **arguments) for text in passing}
        self.configs_timings = timings
        return min(passing, key=lambda text: timings[call.configs[text]])
