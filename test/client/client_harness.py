"""Runs warptune's programs as a user would."""

import fcntl
import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WARPTUNE_BUILD", ROOT / "build")).resolve()
WARPTUNE = str(BUILD / "bin/warptune")
LIMIT_SECONDS = 120

PROBLEM = "gemm m=200 n=264 k=512 dtype=bf16 b=col"
"""No recording holds it."""


def run(*arguments, status=0, stdin="", under=()):
    done = subprocess.run(
        [*under, WARPTUNE, *map(str, arguments)], input=stdin, capture_output=True, text=True, timeout=LIMIT_SECONDS
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def ask(*arguments, **options):
    """The objects that a command prints with --json."""
    return [json.loads(line) for line in run(*arguments, "--json", **options).stdout.splitlines()]


def refusal(*arguments, status=2, **options):
    """The one line with which a command fails."""
    done = run(*arguments, status=status, **options)
    assert done.stdout == ""
    (line,) = done.stderr.splitlines()
    return line


def wait_until(condition):
    deadline = time.monotonic() + LIMIT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def embedded_servers(database):
    """The process ids of the embedded servers for one database."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            words = (process / "cmdline").read_bytes().split(b"\0")
        except OSError:
            continue
        if words[1:4] == [b"--embedded", b"--db", os.fsencode(database.resolve())]:
            found.append(int(process.name))
    return found


def is_owned(database):
    with open(f"{database}.lock", "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def stop_embedded_servers(database, how=signal.SIGTERM):
    for pid in embedded_servers(database):
        try:
            os.kill(pid, how)
        except ProcessLookupError:
            continue
    wait_until(lambda: not embedded_servers(database))


class Server:
    """`warptune serve` on a loopback port, a free one unless `address` names it."""

    def __init__(self, log, *flags, address="127.0.0.1:0"):
        with log.open("wb") as sink:
            self.process = subprocess.Popen([WARPTUNE, "serve", *flags, "--listen", address], stdout=sink, stderr=sink)
        self._log = log
        self.address = wait_until(self._address)

    def _address(self):
        assert self.process.poll() is None, self._log.read_text()
        found = re.search(r"listening on ([\d.]+:\d+)\D", self.log)
        return found and found[1]

    @property
    def log(self):
        return self._log.read_text()

    @property
    def dashboard(self):
        """Its URL, without the last slash."""
        return re.search(r"dashboard at (https?://\S+)/", self.log)[1]

    def freeze(self):
        """Returns once every thread has stopped, which on a busy host is well after the signal."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)

    def stop(self):
        self.process.terminate()
        self.process.wait(LIMIT_SECONDS)
