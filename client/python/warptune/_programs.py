"""The commands that pip installs. Each becomes the program of its name that came with the library."""

import os
import signal
import sys
from typing import NoReturn

from ._errors import Error
from ._native import library_path


def warptune() -> NoReturn:
    _become("warptune")


def warptuned() -> NoReturn:
    _become("warptuned")


def _become(name: str) -> NoReturn:
    os.environ.setdefault("WARPTUNE_PYTHON", sys.executable)
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        program = library_path().resolve().parent.parent / "bin" / name
    except Error as error:
        sys.exit(f"{name}: {error}")
    try:
        os.execv(program, [str(program), *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"{name}: cannot start {program}: {error.strerror}; install warptune again")
