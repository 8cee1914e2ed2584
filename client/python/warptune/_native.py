"""Finds libwarptune and declares its C interface, which client/library/c_api.cc defines."""

import ctypes
import functools
import json
import os
from collections.abc import Callable
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from ._errors import FailedPreconditionError, InvalidArgumentError, error_for

_ABI_VERSION = 10


class ArgumentLayout(ctypes.Structure):
    """An argument without its value. A scalar has only a name."""

    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_char_p),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("rank", c_size_t),
    )


Answerer = ctypes.CFUNCTYPE(c_bool, c_char_p)
"""Answers the question in a folder with a spec's Python function, and returns whether it could."""

_BINDER = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)
_NEW_HANDLE = POINTER(c_void_p)
_NEW_TEXT = POINTER(c_char_p)
_NEW_JOB = _NEW_HANDLE, POINTER(c_int64)
_TUNE_OPTIONS = c_double, c_char_p, c_int, c_uint64, c_char_p, c_bool, c_int, c_char_p, c_char_p

# Each function's result type, then the types of its parameters.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "last_error": (c_char_p,),
    "client_new": (c_int, c_char_p, c_char_p, c_char_p, c_char_p, c_bool, c_double, c_char_p, c_char_p, _NEW_HANDLE),
    "client_free": (None, c_void_p),
    "client_refresh": (c_int, c_void_p),
    "client_tune": (c_int, c_void_p, POINTER(c_char_p), c_size_t, *_TUNE_OPTIONS, Answerer, *_NEW_JOB),
    "client_submit": (c_int, c_void_p, c_char_p, *_NEW_JOB),
    "client_read_answer": (c_int, c_void_p, c_char_p, _NEW_TEXT),
    "client_look_up_anew": (c_int, c_void_p, c_char_p, _NEW_HANDLE, _NEW_TEXT),
    "client_show": (c_int, c_void_p, c_char_p, _NEW_TEXT),
    "client_list_results": (c_int, c_void_p, c_char_p, _NEW_TEXT),
    "client_list_trials": (c_int, c_void_p, c_int64, _NEW_TEXT),
    "client_propose_configs": (c_int, c_void_p, c_char_p, _NEW_TEXT),
    "client_record_timings": (c_int, c_void_p, c_char_p, _NEW_TEXT),
    "parse_problem": (c_int, c_char_p, _NEW_TEXT),
    "client_put_artifact": (c_int, c_void_p, c_void_p, c_size_t, _NEW_TEXT),
    "client_prepare_device": (c_int, c_void_p),
    "client_prepare": (c_int, c_void_p, POINTER(c_char_p), c_size_t, c_bool, c_char_p),
    "device_of": (c_int, c_int, c_void_p, _NEW_TEXT),
    "client_lookup": (c_int, c_void_p, c_char_p, c_bool, c_char_p, c_int, _NEW_HANDLE, _NEW_TEXT),
    "job_free": (None, c_void_p),
    "job_wait": (c_int, c_void_p, c_int64, POINTER(c_bool)),
    "job_describe": (c_int, c_void_p, _NEW_TEXT),
    "job_cancel": (c_int, c_void_p),
    "launch_free": (None, c_void_p),
    "launch_with_rows": (c_int, c_void_p, c_int64, _NEW_HANDLE),
    "launch_match": (c_int, c_void_p, POINTER(ArgumentLayout), c_size_t, POINTER(c_int32)),
    "launch_run": (c_int, c_char_p),
    "launch_run_ordered": (c_int, *[POINTER(c_void_p), c_size_t] * 2, POINTER(c_void_p), c_char_p),
    "await_event": (c_int, c_void_p),
    "share_memory": (c_int, c_void_p, c_size_t, c_void_p, _NEW_HANDLE, _NEW_TEXT),
    "shared_free": (None, c_void_p),
    "tracer_new": (c_int, _NEW_HANDLE),
    "tracer_free": (None, c_void_p),
    "tracer_begin_sample": (c_int, c_void_p),
    "tracer_end_sample": (c_int, c_void_p, POINTER(c_double), POINTER(c_int64)),
    "tracer_describe": (c_int, c_void_p, _NEW_TEXT),
}


def library_path() -> Path:
    """The library that came with this package."""
    if chosen := os.environ.get("WARPTUNE_LIBRARY"):
        return Path(chosen)
    package = Path(__file__).resolve().parent  # A wheel has its lib/ here.
    if package.parts[-4:-1] == ("lib", "python3", "dist-packages") and not (package / "lib").exists():
        roots = [package.parents[3]]  # The prefix of a .deb or of `cmake --install`.
    else:
        above = package.parent.parent  # A bundle's root, or a checkout's client/.
        build = os.environ.get("WARPTUNE_BUILD")
        roots = [package, above, *([Path(build).resolve()] if build else []), above.parent / "build"]
    for root in roots:
        if (path := root / "lib" / "libwarptune.so").exists():
            return path
    folders = ", ".join(str(root / "lib") for root in roots)
    raise FailedPreconditionError(f"libwarptune.so is in none of {folders}; build it, or set WARPTUNE_LIBRARY")


@functools.cache
def library() -> ctypes.CDLL:
    """The library, loaded at first use."""
    path = library_path()
    try:
        loaded = ctypes.CDLL(str(path))
        version = loaded.warptune_abi_version()
    except (OSError, AttributeError) as error:
        raise FailedPreconditionError(f"cannot load {path}: {error}; build it, or set WARPTUNE_LIBRARY") from None
    if version != _ABI_VERSION:
        raise FailedPreconditionError(f"{path} is of another release than this package; build it again")
    for name, (result, *parameters) in _FUNCTIONS.items():
        function = getattr(loaded, f"warptune_{name}")
        function.restype, function.argtypes = result, parameters
    return loaded


def python_function(name: str, state: tuple[Any, ...]) -> Callable[..., Any]:
    """One of the functions of client/library/shortcuts.cc, bound to its state."""
    function: Callable[..., Any] = _BINDER((f"warptune_python_{name}", library()))(state)
    return function


def check(code: int) -> None:
    """Raises unless the call that has just returned `code` on this thread succeeded."""
    if code:
        raise error_for(code, library().warptune_last_error().decode(errors="replace"))


def call(function: str, *arguments: Any) -> None:
    """Calls one of `_FUNCTIONS`, and raises if it fails."""
    check(getattr(library(), f"warptune_{function}")(*arguments))


def text_from(function: str, *arguments: Any) -> str:
    """Like `call`, for a function that hands out a text through its last parameter. It is empty if there is none."""
    text = c_char_p()
    call(function, *arguments, text)
    return (text.value or b"").decode()


def ask(function: str, client: c_void_p, request: Any) -> Any:
    """Calls a function of a client that takes and gives JSON."""
    return json.loads(text_from(f"client_{function}", client, json.dumps(request).encode()))


def encode(text: str) -> bytes:
    """The text as a C string. It refuses a NUL character, which would cut the string short."""
    if "\0" in text:
        raise InvalidArgumentError(f"{text!r} holds a NUL character; remove it")
    return text.encode()


class Handle(c_void_p):
    """Owns a native object: one of "client", "job", "launch", "shared" or "tracer"."""

    def __init__(self, kind: str) -> None:
        self._free = getattr(library(), f"warptune_{kind}_free")

    def close(self) -> None:
        if self.value:
            self._free(self)
            self.value = None

    __del__ = close
