"""What `warptune capture` starts in each Python process of a program: it notes the problems, with their counts."""

import importlib.machinery
import importlib.util
import os
import sys
import tempfile
import threading

from . import _dispatch
from ._after_import import after_import


class _Counter:
    """Counts in a file, so that they outlive a process that is killed, or that ends without cleaning up."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._file: int | None = None
        self._size = 0
        self._entries: dict[str, tuple[int, int]] = {}  # Each line's place in the file, and its count.

    def note(self, line: str) -> None:
        with self._lock:
            place, count = self._entries.get(line, (self._size, 0))
            entry = f"{count + 1:20} {line}\n".encode()
            try:
                if self._file is None:
                    self._file = tempfile.mkstemp(".calls", dir=self._folder)[0]
            except FileNotFoundError:  # This process has outlived the capture.
                return
            os.pwrite(self._file, entry, place)
            self._entries[line] = place, count + 1
            self._size = max(self._size, place + len(entry))


def _record() -> None:
    from ._recorder import record

    record()


def _run_hidden_sitecustomize(folder: str) -> None:
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", [path for path in sys.path if path != folder])
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def start(folder: str) -> None:
    """`folder` takes the notes, and holds the sitecustomize module that calls this."""
    os.environ["TORCH_COMPILE_DISABLE"] = "1"  # Compiled code would hide its calls.
    _dispatch.observers.append(_Counter(folder).note)
    after_import("torch", _record)  # The program may set the environment before it imports that.
    _run_hidden_sitecustomize(folder)
