"""The way in."""

import json
import os
from collections.abc import Iterable
from ctypes import c_char_p, c_int64

from . import _native
from ._job import Job
from ._launch import Launch
from ._native import check, encode, library


class Client:
    """Tunes problems and looks up their launches. It is thread-safe, and contacts nothing before it has to.

    A problem is one line of text, such as "gemm m=16 n=4096 k=4096 dtype=bf16 b=col", or the path of a custom kernel's
    spec and its sizes, such as "saxpy.toml n=1000".

    Args:
        address: "HOST:PORT" or "unix:PATH". By default WARPTUNE_SERVER, else an embedded server.
        db: The embedded server's database. By default WARPTUNE_DB, else the user's own.
        device: A model of GPU, such as "h100". By default, the server's.
        replay: A recording to use in place of a GPU.
        allow_plugins: Accept launches with a custom kernel's host code, which then runs in this process.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        db: str | os.PathLike[str] | None = None,
        device: str | None = None,
        replay: str | None = None,
        allow_plugins: bool = False,
    ) -> None:
        self._handle = _native.Handle("client")
        self._launches: dict[tuple[str, bool], Launch] = {}
        where = encode(address or ""), os.fsencode(db or "")
        check(
            library().warptune_client_new(
                *where, encode(device or ""), encode(replay or ""), allow_plugins, self._handle
            )
        )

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
    ) -> Job:
        """Queues a search for one problem or several.

        Args:
            problems: What to tune.
            budget: The longest, in seconds, that each problem's search goes on trying candidates. By default 30.
            strategy: "guided" (the default), "random" or "exhaustive".
            trials: The most configurations to try.
            seed: For the strategy's random choices.
            objective: What to minimize: "time" or "energy".
            fresh: Measure again what earlier searches have measured.
        """
        lines = [encode(line) for line in ([problems] if isinstance(problems, str) else problems)]
        array = (c_char_p * len(lines))(*lines)
        job, job_id = _native.Handle("job"), c_int64()
        options = budget or 0.0, encode(strategy or ""), trials or 0, seed, encode(objective), fresh
        check(library().warptune_client_tune(self._handle, array, len(lines), *options, job, job_id))
        return Job(job, job_id.value)

    def lookup(self, problem: str, libraries: bool = True) -> Launch:
        """The best known launch; with `libraries` false, the best of warptune's own kernels. It starts no CUDA.

        The first answer to a problem is kept until `refresh`, so that a running program's bits do not change under it.
        """
        launches = self._launches
        launch = launches.get((problem, libraries))
        if launch is None:
            handle, answer = _native.Handle("launch"), c_char_p()
            check(library().warptune_client_lookup(self._handle, encode(problem), libraries, handle, answer))
            launch = launches[problem, libraries] = Launch(handle, json.loads(answer.value or b""))
        return launch

    def refresh(self) -> None:
        """Forgets the kept answers. Launches that were handed out stay valid."""
        check(library().warptune_client_refresh(self._handle))
        self._launches = {}
