"""Asks the server for a Triton kernel's stored winner, and has it search for one."""

import hashlib
import json
import re
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from .. import _native
from .._client import Client
from .._errors import Error, FailedPreconditionError, InvalidArgumentError, NotFoundError, ResourceExhaustedError
from .._job import Job, Result, trials_of
from .builds import Build, tensor_of
from .memory import Memory
from .variants import variant_of

_MOST_WORD_LENGTH = 40
# A problem line has these keys of its own, so an argument with such a name gets an underscore.
_RESERVED: tuple[str, ...] = ("kernel", "name", "count", "objective", "types", "configs", "zero")
_RESERVED += ("sm_count", "architecture", "shared_per_block")
_GIB = 1 << 30
_LARGEST_ARTIFACT = 8 * _GIB
_out_of_reach: "weakref.WeakSet[Client]" = weakref.WeakSet()
"""Clients whose server cannot read this process's GPU memory."""


Timings = dict[str, dict[str, float] | None]
"""By configuration, the API's Timing. One that has failed has None."""


class _CannotShareError(Exception):
    """The data must go as artifacts."""


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _word(value: object) -> str:
    """A value as a problem line can hold it."""
    text = str(value).removeprefix("torch.")
    return text if re.fullmatch(rf"[\w.+-]{{1,{_MOST_WORD_LENGTH}}}", text, re.ASCII) else "x" + sha256(text)[:12]


def problem_of(
    kernel: str, keys: Sequence[str], named: Mapping[str, Any], configs: Iterable[str], zeros: Sequence[str]
) -> dict[str, Any]:
    """The API's Custom message, without its definition. `named` holds the kernel's arguments."""
    sizes = {name + "_" * (name in _RESERVED): _word(named[name]) for name in keys if name in named}
    types = [
        str(value.dtype).removeprefix("torch.") for value in map(tensor_of, named.values()) if hasattr(value, "dtype")
    ]
    sizes["types"] = _word("+".join(types if len(set(types)) > 1 else types[:1]) or "none")
    sizes["configs"] = "x" + sha256(" ".join(sorted(configs)))[:8]
    if zeros:
        sizes["zero"] = _word("+".join(zeros))
    return {"kernel": kernel, "sizes": sizes}


def stored_winner(client: Client, problem: dict[str, Any], hashed: str) -> str | None:
    """The winner of an earlier `search` with these arguments, if there is one."""
    request = {"problem": {"custom": problem | {"revision": sha256(hashed)[:16]}}}
    try:
        return str(_native.ask("read_answer", client._handle, request)["config"])
    except NotFoundError:
        return None


def timings_of(client: Client, result_id: int) -> Timings:
    trials = trials_of(client._handle, result_id)
    return {each["candidate"]["config"]: each["timing"] for each in trials}


def stored_timings(client: Client, problem: dict[str, Any]) -> Timings:
    results = _native.ask("list_results", client._handle, {"problem": {"custom": problem}})["results"]
    return timings_of(client, max(each["id"] for each in results)) if results else {}


def propose(client: Client, configs: Iterable[str], tried: Timings, count: int) -> list[str]:
    """The configurations that the guided search would try next."""
    times = {config: timing["median_us"] if timing else 0 for config, timing in tried.items()}
    proposed: list[str] = _native.ask(
        "propose_configs", client._handle, {"configs": [*configs], "times_us": times, "count": count}
    )["configs"]
    return proposed


def start_worker(client: Client) -> threading.Thread:
    """Has the server start its GPU worker in the background. If that fails, the search says why."""
    thread = threading.Thread(target=lambda: _native.library().warptune_client_prepare_device(client._handle))
    thread.start()
    return thread


def _put(client: Client, address: int | bytes, size: int) -> str:
    return _native.text_from("client_put_artifact", client._handle, address, size)


def _upload(client: Client, contents: torch.Tensor) -> dict[str, Any]:
    on_host = contents.cpu()
    return {"artifact": _put(client, on_host.data_ptr(), on_host.numel())}


def _stream_of(contents: torch.Tensor) -> int | None:
    return int(torch.cuda.current_stream(contents.device).cuda_stream) if contents.is_cuda else None


def _share(client: Client, contents: torch.Tensor, copies: list[_native.Handle]) -> dict[str, Any]:
    stream = _stream_of(contents)
    if stream is None or not contents.numel():
        return _upload(client, contents)
    copy = _native.Handle("shared")
    arguments = contents.data_ptr(), contents.numel(), stream, copy
    try:
        try:
            text = _native.text_from("share_memory", *arguments)
        except ResourceExhaustedError:
            torch.cuda.empty_cache()
            text = _native.text_from("share_memory", *arguments)
    except Error as error:
        raise _CannotShareError(str(error)) from None
    copies.append(copy)
    return {"shared": json.loads(text)}


def _run_job(client: Client, problem: dict[str, Any], definition: dict[str, Any], trials_only: bool) -> Result:
    request = {
        "problems": [{"custom": problem | {"definition": definition}}],
        "trials": len(definition["variants"]),
        "strategy": "exhaustive",
        "fresh": True,  # Earlier trials ran on other data.
        "trials_only": trials_only,
    }
    return Job("client_submit", client._handle, json.dumps(request).encode())._wait_or_cancel()[0]


def _search_on(run: Callable[[list[dict[str, Any]]], Result], buffers: list[dict[str, Any]]) -> Result:
    try:
        return run(buffers)
    except FailedPreconditionError as error:
        # If no configuration writes all of an output, the kernel is not meant to.
        whole = [each for each in buffers if each["access"] == "ACCESS_OUT" and "expected" not in each]
        if not whole or "unwritten" not in str(error):
            raise
    for buffer in whole:
        buffer["access"] = "ACCESS_PARTIAL"
    return run(buffers)


def _search_on_shared(client: Client, run: Callable[[list[dict[str, Any]]], Result], memory: Memory) -> Result:
    if client in _out_of_reach:
        raise _CannotShareError("it is on another host, in another container or on another GPU")
    copies: list[_native.Handle] = []
    try:
        buffers = memory.describe(lambda contents: _share(client, contents, copies))
        if sum(memory.sizes_to_send().values()) > _GIB:
            torch.cuda.empty_cache()  # The worker needs room for its own copies.
        return _search_on(run, buffers)
    except FailedPreconditionError as error:
        if "out of reach" not in str(error):
            raise
        _out_of_reach.add(client)
        raise _CannotShareError(str(error)) from None
    finally:
        copies.clear()  # An exception's traceback would keep them.


def search(
    client: Client,
    problem: dict[str, Any],
    hashed: str,
    builds: Sequence[Build],
    memory: Memory,
    *,
    trials_only: bool = False,
) -> Result:
    """The data stays on the GPU if the server can read it there. The revision is the hash of `hashed`."""
    with ThreadPoolExecutor(8) as pool:
        variants = list(
            pool.map(lambda build: variant_of(build, memory, lambda file: _put(client, file, len(file))), builds)
        )
    definition = {
        "compiler": "COMPILER_TRITON",
        "variants_hash": hashed,
        "sizes": problem["sizes"],
        "variants": variants,
    }

    def run(buffers: list[dict[str, Any]]) -> Result:
        return _run_job(client, problem, definition | {"buffers": buffers}, trials_only)

    try:
        return _search_on_shared(client, run, memory)
    except _CannotShareError as error:
        for name, size in memory.sizes_to_send().items():
            if size > _LARGEST_ARTIFACT:
                raise InvalidArgumentError(
                    f"{name} spans {size / _GIB:.1f} GiB, and at most {_LARGEST_ARTIFACT // _GIB} GiB can be sent to a "
                    f"server that cannot read this GPU's memory ({error}); tune on a smaller tensor, or use a server "
                    "on this GPU"
                ) from None
    buffers = memory.describe(lambda contents: _upload(client, contents))
    return _search_on(run, buffers)
