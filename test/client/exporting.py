"""Exports a kernel and builds it as its header says, away from the checkout."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from client_harness import ask

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")


def export(problem, folder, *flags):
    """The header's path."""
    (written,) = ask("show", problem, "--export", folder, *flags)
    return Path(written["header"])


def build(header, *flags):
    """Returns the object file. A warning is a failure."""
    command = re.search(r"^//   (nvcc .*)$", header.read_text(), re.MULTILINE)[1].split()
    done = subprocess.run([*command, *flags], cwd=header.parent, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    return header.with_suffix(".o")
