"""Asks the server for a Triton kernel's stored winner, and has it search for one."""

import contextlib
import hashlib
import json
import re
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from .. import _native
from .._client import Client
from .._errors import Error, FailedPreconditionError, InvalidArgumentError, NotFoundError, ResourceExhaustedError
from .._job import Job, Result
from .builds import SCALAR_TYPES, Build, UnsupportedError
from .memory import Memory

_MOST_WORD_LENGTH = 40
# A problem line has these keys of its own, so an argument with such a name gets an underscore.
_RESERVED: tuple[str, ...] = ("kernel", "name", "count", "objective", "types", "configs", "zero")
_RESERVED += ("sm_count", "architecture", "shared_per_block")
_FORMS = ("ttir", "ttgir", "llir", "ptx")
_GIB = 1 << 30
_LARGEST_ARTIFACT = 8 * _GIB
_out_of_reach: "weakref.WeakSet[Client]" = weakref.WeakSet()
"""Clients whose server cannot read this process's GPU memory."""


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
    types = [str(value.dtype).removeprefix("torch.") for value in named.values() if hasattr(value, "dtype")]
    sizes["types"] = _word("+".join(types if len(set(types)) > 1 else types[:1]) or "none")
    sizes["configs"] = "x" + sha256(" ".join(sorted(configs)))[:8]
    if zeros:
        sizes["zero"] = _word("+".join(zeros))
    return {"kernel": kernel, "sizes": sizes}


def stored_winner(client: Client, problem: dict[str, Any], hashed: str) -> str | None:
    """The winner of an earlier `search` with these arguments, if there is one."""
    request = json.dumps({"problem": {"custom": problem | {"revision": sha256(hashed)[:16]}}})
    try:
        return str(json.loads(_native.text_from("client_read_answer", client._handle, request.encode()))["config"])
    except NotFoundError:
        return None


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


def _number_text(value: float) -> str:
    """A number as a spec's formula. Formulas have no infinity or NaN, but a power that overflows gives them."""
    value -= 2**64 if isinstance(value, int) and value >= 2**63 else 0  # The same bits.
    return (
        repr(int(value) if isinstance(value, int) else float(value))
        .replace("inf", "2.0**9999")
        .replace("nan", "2.0**9999*0")
    )


def _variant(client: Client, build: Build, memory: Memory) -> dict[str, Any]:
    """The API's Kernel.Variant, which says how to launch a configuration. This uploads its code."""
    if not build.kernel:
        return {"config": build.config, "error": build.error}
    metadata, asm = build.kernel.metadata, build.kernel.asm
    if metadata.launch_cooperative_grid:
        raise UnsupportedError("it is a cooperative launch")
    arguments = [
        memory.argument(name)
        if kind.startswith("*")
        else {"value": _number_text(build.arguments[name]), "dtype": "DATA_TYPE_" + SCALAR_TYPES[kind].upper()}
        for name, kind in build.parameters.items()
    ]
    grid = [build.grid[0] * metadata.num_ctas, *build.grid[1:]]
    # Triton's own scratch, and its profiler's, follow the user's arguments.
    entry = re.search(r"\.entry \w+\((.*?)\)", asm["ptx"], re.DOTALL)
    scratches = metadata.global_scratch_size, getattr(metadata, "profile_scratch_size", 0)
    for size in scratches[: (entry[1].count(".param") if entry else 0) - len(arguments)]:
        arguments.append({"scratch": f"{size} * prod({grid})"})
    call = {
        "entry": metadata.name,
        "arguments": arguments,
        "grid": [str(extent) for extent in grid],
        "block": [str(32 * metadata.num_warps)],
        "cluster": str(metadata.num_ctas),
        "shared_bytes": str(metadata.shared),
    }
    texts = {form: asm[form].encode() for form in _FORMS} | {"source": build.function.src.encode()}
    forms = {form: _put(client, text, len(text)) for form, text in texts.items()}
    return {
        "config": build.config,
        "cubin": _put(client, asm["cubin"], len(asm["cubin"])),
        "call": call,
        "forms": forms,
    }


def _run_job(client: Client, problem: dict[str, Any], definition: dict[str, Any]) -> Result:
    request = {
        "problems": [{"custom": problem | {"definition": definition}}],
        "trials": len(definition["variants"]),
        "strategy": "exhaustive",
        "fresh": True,  # Earlier trials ran on other data.
    }
    job = Job("client_submit", client._handle, json.dumps(request).encode())
    try:
        return job.wait()[0]
    except KeyboardInterrupt:
        with contextlib.suppress(Error):
            job.cancel()
            job.wait(timeout=5)  # The worker reads shared memory until then.
        raise


def _search_on(client: Client, problem: dict[str, Any], definition: dict[str, Any]) -> Result:
    try:
        return _run_job(client, problem, definition)
    except FailedPreconditionError as error:
        # If no configuration writes all of an output, the kernel is not meant to.
        whole = [each for each in definition["buffers"] if each["access"] == "ACCESS_OUT" and "expected" not in each]
        if not whole or "unwritten" not in str(error):
            raise
    for buffer in whole:
        buffer["access"] = "ACCESS_PARTIAL"
    return _run_job(client, problem, definition)


def _search_on_shared(client: Client, problem: dict[str, Any], definition: dict[str, Any], memory: Memory) -> Result:
    if client in _out_of_reach:
        raise _CannotShareError("it is on another host, in another container or on another GPU")
    copies: list[_native.Handle] = []
    try:
        buffers = memory.describe(lambda contents: _share(client, contents, copies))
        if sum(memory.sizes_to_send().values()) > _GIB:
            torch.cuda.empty_cache()  # The worker needs room for its own copies.
        return _search_on(client, problem, definition | {"buffers": buffers})
    except FailedPreconditionError as error:
        if "out of reach" not in str(error):
            raise
        _out_of_reach.add(client)
        raise _CannotShareError(str(error)) from None
    finally:
        copies.clear()  # An exception's traceback would keep them.


def search(client: Client, problem: dict[str, Any], hashed: str, builds: Sequence[Build], memory: Memory) -> Result:
    """The data stays on the GPU if the server can read it there. The revision is the hash of `hashed`."""
    with ThreadPoolExecutor(8) as pool:
        variants = list(pool.map(lambda build: _variant(client, build, memory), builds))
    definition = {
        "compiler": "COMPILER_TRITON",
        "variants_hash": hashed,
        "sizes": problem["sizes"],
        "variants": variants,
    }
    try:
        return _search_on_shared(client, problem, definition, memory)
    except _CannotShareError as error:
        for name, size in memory.sizes_to_send().items():
            if size > _LARGEST_ARTIFACT:
                raise InvalidArgumentError(
                    f"{name} spans {size / _GIB:.1f} GiB, and at most {_LARGEST_ARTIFACT // _GIB} GiB can be sent to a "
                    f"server that cannot read this GPU's memory ({error}); tune on a smaller tensor, or use a server "
                    "on this GPU"
                ) from None
    buffers = memory.describe(lambda contents: _upload(client, contents))
    return _search_on(client, problem, definition | {"buffers": buffers})
