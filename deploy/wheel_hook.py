"""Hatchling's build hook: puts a bundle's bin/, lib/ and share/ inside the wheel's package."""

import os
import platform
import re
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The newest symbol versions in its glibc and GCC's runtime, which are all that a bundle takes from its host.
_UBUNTU_22_04 = {"GLIBC": (2, 35), "GLIBCXX": (3, 4, 30), "CXXABI": (1, 3, 13), "GCC": (12, 0, 0)}


class BundleHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if version == "editable":  # The package then finds the checkout's build/.
            return
        bundle = Path(self._scratch.name)
        build = os.environ.get("WARPTUNE_BUILD") or self._configure()
        self._run("deploy/bundle.sh", str(bundle), WARPTUNE_BUILD=build)
        files = [*bundle.glob("bin/warptune*"), *bundle.glob("lib/*")]
        carried = [*files, bundle / "share"]
        build_data["force_include"] |= {str(path): f"warptune/{path.relative_to(bundle)}" for path in carried}
        build_data["tag"] = f"py3-none-manylinux_{_glibc_for(files)}_{platform.machine()}"
        build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()

    def _configure(self) -> str:
        self._run("deploy/setup.sh", "--bundle", "--for-pip")
        self._run("cmake", "--preset", "package", "--log-level=WARNING", *shlex.split(os.environ.get("CMAKE_ARGS", "")))
        return "build-package"

    def _run(self, *command: str, **variables: str) -> None:
        """Ends the build without a traceback, so that the command's own advice is the last that pip shows."""
        # pip's PYTHONPATH isolates this interpreter, and would mislead the one that fetches CUDA's headers.
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
        if status := subprocess.run(command, cwd=self.root, env=environment).returncode:
            raise SystemExit(status)


def _glibc_for(files: list[Path]) -> str:
    """That of the oldest system that runs them: Ubuntu 22.04 if it has every symbol that they need, else this one."""
    listing = subprocess.run(
        ["objdump", "--private-headers", *files], check=True, capture_output=True, text=True
    ).stdout
    needed = re.findall(rf"^ +0x\w+ 0x\w+ \d+ ({'|'.join(_UBUNTU_22_04)})_(\S+)$", listing, re.MULTILINE)
    if needed and all(
        version[0].isdigit() and tuple(map(int, version.split("."))) <= _UBUNTU_22_04[library]
        for library, version in needed
    ):
        return "2_35"
    return "_".join(platform.libc_ver()[1].split(".")[:2])
