"""What `warptune capture` starts in each Python process of a program: it notes the problems, with their counts."""

import importlib.machinery
import importlib.util
import os
import sys
import tempfile
import threading
from typing import Any

from . import _dispatch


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


class _AfterTorch:
    """Starts recording once the program has imported PyTorch, since it may set the environment before that."""

    _is_finding = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name != "torch" or self._is_finding:
            return None
        self._is_finding = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_finding = False
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_record(module: Any) -> None:
            execute(module)
            sys.meta_path.remove(self)
            from ._recorder import record

            record()

        spec.loader.exec_module = execute_and_record
        found: importlib.machinery.ModuleSpec = spec
        return found


def _run_hidden_sitecustomize(folder: str) -> None:
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", [path for path in sys.path if path != folder])
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def start(folder: str) -> None:
    """`folder` takes the notes, and holds the sitecustomize module that calls this."""
    os.environ["TORCH_COMPILE_DISABLE"] = "1"  # Compiled code would hide its calls.
    _dispatch.observers.append(_Counter(folder).note)
    sys.meta_path.insert(0, _AfterTorch())
    _run_hidden_sitecustomize(folder)
