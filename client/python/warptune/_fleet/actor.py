"""One GPU's part in `warptune fleet tune`: it tunes into a database of its own, and imports into the central server.

Ray sends this module to the nodes by value. So it uses only the standard library, and a node needs only the programs.
"""

import dataclasses
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

FILE_VARIABLES = ("WARPTUNE_TOKEN_FILE", "WARPTUNE_CA")
"""Variables that name files. A node need not have the files, so their contents are sent."""

DONE, FAILED, BAD_INPUT = 0, 1, 2  # The programs' exit statuses.
_UNAVAILABLE = 14
_RETRY_SECONDS = (1, 2, 4, 8, 15, 30, 30, 30)

# An actor may be killed at any moment, and its embedded server would then keep the GPU that Ray gives to the next.
# This script outlives the actor. It is told of each job, and cleans up when its input ends.
_CLEANUP_SCRIPT = """exec 3<&0
(
  while read -r next; do job=$next; done
  [ -z "$job" ] || "$0" jobs "$job" --cancel
  flock "$1/results.db.lock" rm -rf "$1"
) <&3 &"""


class StopError(Exception):
    """Ends the run with a message and an exit status. A node raises it if it cannot do its part for any problem."""

    def __init__(self, message: str, status: int = FAILED) -> None:
        super().__init__(message, status)


@dataclasses.dataclass(frozen=True)
class Options:
    """The options that all problems share."""

    program: str
    server: str
    device: str
    replay: str
    search_flags: Sequence[str]
    replace: bool
    # What the central server asks for. Ray may print an argument, so the repr shows neither.
    token: str = dataclasses.field(repr=False)
    files: dict[str, bytes] = dataclasses.field(repr=False)


def _objects(done: "subprocess.CompletedProcess[str]") -> list[dict[str, Any]]:
    return [json.loads(line) for line in done.stdout.split("\n") if line]


def _error_message(done: "subprocess.CompletedProcess[str]") -> str:
    lines = done.stderr.splitlines()
    return lines[-1].removeprefix("warptune: ") if lines else f"warptune ended with status {done.returncode}"


class TuningActor:
    """The actor. Every call is safe to repeat, here or on another node."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._target = [f"--{flag}={name}" for flag in ("device", "replay") if (name := getattr(options, flag))]
        self._node = socket.gethostname()
        self._program = shutil.which(options.program) or shutil.which("warptune") or ""
        self._cleanup: subprocess.Popen[bytes] | None = None

    def tune(self, problem: str) -> dict[str, Any]:
        """What `warptune tune --json` prints for a problem, with the `node` and the central server's `verdict`."""
        if self._cleanup is None:
            self._start()
        outcome = self._search(problem)
        if "status" not in outcome:
            outcome |= self._send(int(outcome["id"]))
        return outcome | {"node": self._node}

    def _start(self) -> None:
        if not self._program:
            raise self._error(f"warptune is neither at {self._options.program} nor on the PATH; install it there")
        folder = Path(tempfile.mkdtemp(prefix="warptune-fleet-"))
        unwanted = ("WARPTUNE_SERVER", "WARPTUNE_TOKEN", "WARPTUNE_TOKEN_FILE")
        self._own = {name: value for name, value in os.environ.items() if name not in unwanted}
        self._own["WARPTUNE_DB"] = str(folder / "results.db")
        self._cleanup = subprocess.Popen(
            ["sh", "-c", _CLEANUP_SCRIPT, self._program, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            env=self._own,
            start_new_session=True,
        )
        self._cleanup.wait()

        # With no token from the driver, the node's own serves.
        token, files = self._options.token, self._options.files
        has_token = token or "WARPTUNE_TOKEN_FILE" in files
        self._central = {**(self._own if has_token else os.environ), "WARPTUNE_SERVER": self._options.server}
        if token:
            self._central["WARPTUNE_TOKEN"] = token
        for name, content in files.items():
            (folder / name).touch(mode=0o600)
            (folder / name).write_bytes(content)
            self._central[name] = str(folder / name)

        self._require(self._run_with_retries("devices"))
        self._require(self._run(self._own, "results", *self._target))
        devices = _objects(self._require(self._run(self._own, "devices")))
        if not self._options.replay and not any(device["gpu_count"] for device in devices):
            raise self._error("warptune finds no GPU where Ray has one; run `warptune doctor` there")

    def _search(self, problem: str) -> dict[str, Any]:
        flags = [*self._target, *self._options.search_flags]
        submitted = self._run(self._own, "tune", "--detach", "--file=-", *flags, stdin=problem)
        if submitted.returncode == BAD_INPUT:  # It is too large for the GPU.
            return {"problem": problem, "name": "", "status": {"code": 3, "message": _error_message(submitted)}}
        job = str(_objects(self._require(submitted))[0]["id"])
        self._tell_cleanup(job)
        ended = self._run(self._own, "jobs", job, "--watch")
        outcomes = _objects(ended)
        if not outcomes or outcomes[0].get("status", {}).get("code") == _UNAVAILABLE:
            raise self._error(_error_message(ended))
        self._tell_cleanup("")
        return outcomes[0]

    def _send(self, result_id: int) -> dict[str, Any]:
        """A merge brings the trials along, and the description of a GPU that the central server has never seen."""
        flags = [f"--after={result_id - 1}", *["--replace"] * self._options.replace]
        done = self._run_with_retries("db", "merge", self._own["WARPTUNE_DB"], *flags)
        entries = _objects(done)
        if not entries:
            raise self._error(_error_message(done))
        return {"verdict": entries[0]["verdict"], "reason": entries[0]["reason"]}

    def _run_with_retries(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        """Asks the central server, and waits out its restart."""
        for pause in _RETRY_SECONDS:
            done = self._run(self._central, *arguments)
            if done.returncode in (DONE, BAD_INPUT):
                break
            time.sleep(pause)
        return done

    def _run(self, environment: dict[str, str], *arguments: str, stdin: str = "") -> "subprocess.CompletedProcess[str]":
        command = [self._program, *arguments, "--json"]
        return subprocess.run(
            command, input=stdin, env=environment, capture_output=True, encoding="utf-8", errors="replace"
        )

    def _require(self, done: "subprocess.CompletedProcess[str]") -> "subprocess.CompletedProcess[str]":
        if done.returncode != DONE:
            raise self._error(_error_message(done), BAD_INPUT if done.returncode == BAD_INPUT else FAILED)
        return done

    def _tell_cleanup(self, job: str) -> None:
        assert self._cleanup is not None
        assert self._cleanup.stdin is not None
        self._cleanup.stdin.write(f"{job}\n".encode())

    def _error(self, message: str, status: int = FAILED) -> StopError:
        return StopError(f"on node {self._node}: {message}", status)
