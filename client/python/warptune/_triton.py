"""`autotune`: Triton's decorator, with its candidates checked, timed and remembered by the server."""

import functools
import hashlib
import inspect
import json
import re
import threading
import time
import warnings
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from ctypes import c_char_p, c_int64
from typing import Any

import triton
from triton.runtime.autotuner import Autotuner

from . import _native
from ._client import Client
from ._errors import FailedPreconditionError, NotFoundError
from ._job import Job, Result
from ._triton_compile import Build, UnsupportedError, compile_all, config_text, jit_function_of, prepare
from ._triton_data import Memory
from ._triton_ir import accesses_of

_MOST_WORD_LENGTH = 40


@functools.cache
def _default_client() -> Client:
    return Client()


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _word(value: object) -> str:
    """A value as a problem line can hold it."""
    text = str(value).removeprefix("torch.")
    return text if re.fullmatch(rf"[\w.+-]{{1,{_MOST_WORD_LENGTH}}}", text, re.ASCII) else "x" + _hash(text)[:12]


def _source_of(function: Callable[..., Any] | None) -> str:
    try:
        return inspect.getsource(function) if function else ""
    except (OSError, TypeError):
        return getattr(function, "__qualname__", type(function).__qualname__)


class Tuner(Autotuner):  # type: ignore[misc]
    """What `autotune` makes of a kernel. It is called as Triton's own tuner is.

    Attributes:
        best_config: That of the last call.
        results: The outcome of each search that this process has run, by its problem line.
    """

    def __init__(
        self,
        fn: Any,
        configs: Sequence[Any],
        key: Sequence[str],
        options: dict[str, Any],
        *,
        reference: Callable[..., Any] | None,
        tolerances: dict[str, float],
        client: Client | None,
    ) -> None:
        lists = options.pop("reset_to_zero"), options.pop("restore_value")
        super().__init__(fn, fn.arg_names, list(configs), key, *lists, **options)
        self.results: dict[str, Result] = {}
        self._reference, self._tolerances, self._client = reference, tolerances, client
        self._has_own_timing = any(options.get(name) for name in ("pre_hook", "post_hook", "do_bench"))
        self._left_to_triton: set[Hashable] = set()
        self._lock = threading.Lock()

    def run(self, *args: Any, **kwargs: Any) -> Any:
        named = dict(zip(self.arg_names, args, strict=False)) | {k: v for k, v in kwargs.items() if k in self.arg_names}
        key = (
            *[named[name] for name in self.keys if name in named],
            *[str(v.dtype) for v in named.values() if hasattr(v, "dtype")],
        )
        if key not in self.cache and key not in self._left_to_triton and len(self.configs) > 1:
            with self._lock:
                if key not in self.cache:
                    self._choose(key, named, args, kwargs)
        return super().run(*args, **kwargs)

    def _choose(self, key: Hashable, named: dict[str, Any], args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.nargs = dict(zip(self.arg_names, args, strict=False))
        configs = {config_text(config): config for config in self.prune_configs(kwargs)}
        try:
            if self._has_own_timing or any(config.pre_hook for config in configs.values()):
                raise UnsupportedError("it has a hook or a do_bench, which only this process can call")
            self.cache[key] = configs[self._best(self._problem(named, configs), configs, named, kwargs)]
        except UnsupportedError as error:
            warnings.warn(f"{self.base_fn.__name__} is left to Triton's own tuner, unchecked: {error}", stacklevel=4)
            self._left_to_triton.add(key)
            return
        # Triton does so after tuning, and not on later calls.
        self.pre_hook(named, reset_only=True)

    def _problem(self, named: dict[str, Any], configs: dict[str, Any]) -> dict[str, Any]:
        """The Custom message, without its definition."""
        reserved = ("kernel", "name", "count", "types", "configs", "sm_count", "architecture", "shared_per_block")
        sizes = {name + "_" * (name in reserved): _word(named[name]) for name in self.keys if name in named}
        types = [str(value.dtype).removeprefix("torch.") for value in named.values() if hasattr(value, "dtype")]
        sizes["types"] = _word("+".join(types if len(set(types)) > 1 else types[:1]) or "none")
        sizes["configs"] = "x" + _hash(" ".join(sorted(configs)))[:8]
        return {"kernel": self.base_fn.__name__, "sizes": sizes}

    def _best(
        self, problem: dict[str, Any], configs: dict[str, Any], named: dict[str, Any], kwargs: dict[str, Any]
    ) -> str:
        client = self._client or _default_client()
        checks = _source_of(self._reference), self._tolerances, self.reset_to_zero, self.restore_value
        source_hash = f"{triton.__version__} {jit_function_of(self.fn).cache_key} {checks}"
        try:
            answer, request = c_char_p(), {"problem": {"custom": problem | {"revision": _hash(source_hash)[:16]}}}
            _native.check(
                _native.library().warptune_client_read_answer(client._handle, json.dumps(request).encode(), answer)
            )
            return str(json.loads(answer.value or b"")["config"])
        except NotFoundError:
            pass

        start = time.monotonic()
        builds = [prepare(self.fn, config, named, kwargs) for config in configs.values()]
        definition: dict[str, Any] = {
            "compiler": "COMPILER_TRITON",
            "variants_hash": source_hash,
            "sizes": problem["sizes"],
        }
        definition |= self._upload(client, builds, named)
        job = self._submit(client, problem, definition)
        next(build for build in builds if build.kernel or build is builds[-1]).make_launcher()
        try:
            (result,) = job.wait()
        except FailedPreconditionError as error:
            # If no configuration writes all of an output, the kernel is not meant to.
            if self._reference or "unwritten" not in str(error):
                raise
            for buffer in definition["buffers"]:
                buffer["access"] = buffer["access"].replace("ACCESS_OUT", "ACCESS_PARTIAL")
            (result,) = self._submit(client, problem, definition).wait()
        assert result.own
        self.results[result.problem], self.bench_time = result, time.monotonic() - start
        if result.failed:
            advice = (
                "" if self._reference else " They were compared with the first that ran; give reference= to be sure."
            )
            warnings.warn(
                f"{result.failed} of {result.tried} configurations failed; "
                f"`warptune results {result.problem} --trials` says why.{advice}",
                stacklevel=5,
            )
        return result.own.config

    @staticmethod
    def _submit(client: Client, problem: dict[str, Any], definition: dict[str, Any]) -> Job:
        request = {
            "problems": [{"custom": problem | {"definition": definition}}],
            "trials": len(definition["variants"]),
            "strategy": "exhaustive",
        }
        handle, job_id = _native.Handle("job"), c_int64()
        _native.check(
            _native.library().warptune_client_submit(client._handle, json.dumps(request).encode(), handle, job_id)
        )
        return Job(handle, job_id.value)

    def _upload(self, client: Client, builds: list[Build], named: dict[str, Any]) -> dict[str, Any]:
        """Compiles, and meanwhile starts the server's worker and sends the data. Returns the buffers and variants."""

        def put(address: int | bytes, size: int) -> str:
            key = c_char_p()
            _native.check(_native.library().warptune_client_put_artifact(client._handle, address, size, key))
            return (key.value or b"").decode()

        memory = Memory(builds[0].arguments | named, self.reset_to_zero)
        with ThreadPoolExecutor(8) as pool:
            pool.submit(_native.library().warptune_client_prepare_device, client._handle)
            sent: list[Future[str]] = []
            compile_all(builds, meanwhile=lambda: sent.extend(memory.send(pool, put)))
            variants = [pool.submit(build.describe, memory, put) for build in builds]
            accesses = accesses_of([(build.kernel.asm["ttir"], build.parameters) for build in builds if build.kernel])
            buffers = memory.describe(
                [each.result() for each in sent], accesses, self.restore_value, self._reference, put
            )
            for buffer in buffers:
                buffer |= self._tolerances if buffer["access"] != "ACCESS_IN" else {}
            return {"buffers": buffers, "variants": [variant.result() for variant in variants]}


def autotune(
    configs: Sequence[Any],
    key: Sequence[str],
    prune_configs_by: dict[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    *,
    reference: Callable[..., Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    client: Client | None = None,
    **options: Any,
) -> Callable[[Any], Tuner]:
    """Replaces `triton.autotune`. The candidates compile in parallel, the server checks and times them on copies of the
    arguments, and the winner is stored for every later process.

    Args:
        configs: As in Triton, like `key`, `prune_configs_by`, `reset_to_zero`, `restore_value` and any further options.
        reference: Takes those of the kernel's arguments that it names, as copies, and returns what the kernel must
            write: a tensor, or a dictionary of them by argument. Without it, each configuration is compared with the
            first that runs.
        rtol: With `atol`, how far an element may be off. By default they follow from its type.
        client: By default, one as `Client()` gives.
    """
    tolerances = {name: value for name, value in (("rtol", rtol), ("atol", atol)) if value is not None}
    options |= {"prune_configs_by": prune_configs_by, "reset_to_zero": reset_to_zero, "restore_value": restore_value}
    return lambda fn: Tuner(
        fn, configs or [], key, dict(options), reference=reference, tolerances=tolerances, client=client
    )
