"""The client, which tunes problems and looks up their launches."""

import enum
import json
import os
import warnings
from collections.abc import Callable, Iterable
from ctypes import c_char_p
from pathlib import Path
from typing import Any, NamedTuple

from . import _native, _reference
from ._arrays import READERS
from ._arrays.foreign import borrow
from ._errors import Error
from ._job import Job
from ._launch import Launch
from ._native import encode


class Wanted(enum.IntEnum):
    """The answers that a caller can use, as in client/library/answer_source.h."""

    ANY = 0
    EXACT = 1
    KNOWN_BEST = 2


class TuneOptions(NamedTuple):
    """As `Client.tune` describes them."""

    budget: float | None = None
    strategy: str | None = None
    trials: int | None = None
    seed: int = 0
    objective: str = "time"
    fresh: bool = False
    priority: int = 0
    request_id: str | None = None
    device: str | None = None

    def native(self) -> tuple[Any, ...]:
        search = self.budget or 0.0, encode(self.strategy or ""), self.trials or 0, self.seed, encode(self.objective)
        return *search, self.fresh, self.priority, encode(self.request_id or ""), encode(self.device or "")


def _c_lines(given: str | Iterable[str]) -> Any:
    lines = [encode(line) for line in ([given] if isinstance(given, str) else given)]
    return (c_char_p * len(lines))(*lines)


def device_of(array: Any) -> str:
    """The model of the GPU that holds an array, such as "h100-sxm", for `lookup` and `prepare`."""
    array = borrow("array", array)
    reader = READERS[type(array)]
    layout = reader.layout("array", array)
    ordinal = -1 if layout is None or layout.device is None else layout.device
    return _native.text_from("device_of", ordinal, reader.address(array))


class Client:
    """Tunes problems and looks up their launches. It is thread-safe, and contacts nothing before it has to.

    A problem is one line of text, such as "gemm m=16 n=4096 k=4096 dtype=bf16 b=col", or the path of a custom kernel's
    spec and its sizes, such as "saxpy.toml n=1000".

    Args:
        address: "HOST:PORT", "tls://HOST:PORT" or "unix:PATH". By default WARPTUNE_SERVER, else an embedded server.
        db: The embedded server's database. By default WARPTUNE_DB, else the user's own.
        device: A model of GPU, such as "h100". By default, the server's.
        replay: A recording to use in place of a GPU.
        allow_plugins: Accept launches with a custom kernel's host code, which then runs in this process.
        timeout: The deadline of each call to the server, in seconds. By default 120.
        token: For a server that asks for one. By default WARPTUNE_TOKEN, else WARPTUNE_TOKEN_FILE.
        ca: A file of certificates to trust. By default WARPTUNE_CA, else the system's.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        db: str | os.PathLike[str] | None = None,
        device: str | None = None,
        replay: str | None = None,
        allow_plugins: bool = False,
        timeout: float | None = None,
        token: str | None = None,
        ca: str | os.PathLike[str] | None = None,
    ) -> None:
        self._handle = _native.Handle("client")
        self._launches: dict[tuple[str, bool, str | None], Launch] = {}
        self._on_refresh: Callable[[], None] | None = None
        where = encode(address or ""), os.fsencode(db or ""), encode(device or ""), encode(replay or "")
        credentials = encode(token or ""), os.fsencode(ca or "")
        _native.call("client_new", *where, allow_plugins, timeout or 0.0, *credentials, self._handle)

    def tune(
        self,
        problems: str | Iterable[str],
        *,
        budget: float | None = None,
        strategy: str | None = None,
        trials: int | None = None,
        seed: int = 0,
        objective: str = "time",
        fresh: bool = False,
        priority: int = 0,
        request_id: str | None = None,
        device: str | None = None,
    ) -> Job:
        """Queues a search for one problem or several. It warns if the server lacks this process's cuBLASLt or cuDNN.

        Args:
            problems: What to tune.
            budget: The longest, in seconds, that each problem's search goes on trying candidates. By default 30.
            strategy: "guided" (the default), "random" or "exhaustive".
            trials: The most configurations to try.
            seed: For the strategy's random choices.
            objective: What to minimize: "time" or "energy". To get the second's winner, look up the problem with
                `objective=energy` at its end.
            fresh: Measure again what earlier searches have measured.
            priority: From -100 to 100. Higher goes first.
            request_id: A name for this request. Repeating it with the same name gives the same job.
            device: A model of GPU that the server has, such as `device_of` gives. By default, the client's.
        """
        options = TuneOptions(budget, strategy, trials, seed, objective, fresh, priority, request_id, device)
        return self._tune(problems, options, _reference.answer_from_file)

    def _tune(self, problems: str | Iterable[str], options: TuneOptions, answer: Callable[[Path], None]) -> Job:
        """`answer` is for the specs that have a Python function as their reference."""
        raised: list[BaseException] = []

        def try_to_answer(folder: bytes) -> bool:
            try:
                answer(Path(os.fsdecode(folder)))
            except BaseException as error:  # It cannot pass through the native call.
                raised.append(error)
            return not raised

        lines = _c_lines(problems)
        try:
            job = Job(
                "client_tune", self._handle, lines, len(lines), *options.native(), _native.Answerer(try_to_answer)
            )
        except Error:
            if raised:
                raise raised.pop() from None
            raise
        if warning := job._described()["warning"]:
            warnings.warn(warning, RuntimeWarning, stacklevel=3)
        return job

    def lookup(self, problem: str, libraries: bool = True, *, device: str | None = None) -> Launch:
        """The best known launch. It starts no CUDA. While the server is down, its last answer comes from the disk.

        The first answer to a problem is kept until `refresh`, so that a running program's bits do not change under it.

        Args:
            problem: What to compute.
            libraries: False asks for the best of warptune's own kernels.
            device: A model of GPU, such as `device_of` gives. By default, the client's.
        """
        launches = self._launches
        launch = launches.get((problem, libraries, device))
        if launch is None:
            launch = self._ask(problem, libraries, device, Wanted.ANY)
            assert launch
            launches[problem, libraries, device] = launch
        return launch

    def prepare(self, sweeps: str | Iterable[str], libraries: bool = True, *, device: str | None = None) -> None:
        """Looks up every problem of some sweeps, several at a time. No later lookup of them calls the server.

        Args:
            sweeps: Lines such as "gemm m=1..64 n=4096 k=4096 dtype=bf16 b=col".
            libraries: As for `lookup`.
            device: As for `lookup`.
        """
        lines = _c_lines(sweeps)
        _native.call("client_prepare", self._handle, lines, len(lines), libraries, encode(device or ""))

    def refresh(self) -> None:
        """Forgets the answers in memory, so that lookups get the server's best again. Launches stay valid."""
        _native.call("client_refresh", self._handle)
        self._launches = {}
        if self._on_refresh:
            self._on_refresh()

    def _ask(self, problem: str, libraries: bool, device: str | None, wanted: Wanted) -> Launch | None:
        """Looks up a problem. It returns None if the answer is not one that is wanted."""
        handle = _native.Handle("launch")
        question = encode(problem), libraries, encode(device or ""), wanted
        answer = _native.text_from("client_lookup", self._handle, *question, handle)
        return Launch(handle, json.loads(answer)) if answer else None
