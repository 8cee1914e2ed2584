"""Acts once the program has imported a module, so that warptune need not import it first."""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable
from typing import Any


class _Finder:
    def __init__(self, name: str, action: Callable[[], object]) -> None:
        self._name, self._action, self._is_finding = name, action, False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name != self._name or self._is_finding:
            return None
        self._is_finding = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_finding = False
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_act(module: Any) -> None:
            execute(module)
            sys.meta_path.remove(self)
            self._action()

        spec.loader.exec_module = execute_and_act
        found: importlib.machinery.ModuleSpec = spec
        return found


def after_import(name: str, action: Callable[[], object]) -> None:
    if name in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, _Finder(name, action))
