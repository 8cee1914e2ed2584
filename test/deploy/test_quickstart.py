"""With no GPU, the quickstart replays the shipped recording, and what it suggests runs as printed."""

import contextlib
import http.client
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WARPTUNE_BUILD", ROOT / "build")).resolve()


@pytest.mark.skipif(BUILD != ROOT / "build", reason="the quickstart builds in build/")
def test_replays_and_suggests_commands_that_run(tmp_path):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("WARPTUNE_")} | {
        "WARPTUNE_DB": str(tmp_path / "results.db"),
        "WARPTUNE_CACHE": str(tmp_path / "cache"),
        "CUDA_VISIBLE_DEVICES": "",
    }

    def shell(command):
        done = subprocess.run(
            ["bash", "-c", command], cwd=ROOT / "docs", env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    shown, suggested = shell("../deploy/quickstart.sh").split("== Next\n")
    for words in ("No GPU was found", "replayed from a recording", "against the library", "exact"):
        assert words in shown

    suggested, browsing = suggested.split("\n== To browse")
    *commands, tests = suggested.splitlines()
    assert Path(tests.strip()) == ROOT / "test/run.sh"
    assert commands
    for command in commands:
        # One shard of a suite is enough, since a replay compiles every recorded kernel.
        assert shell(f"{command} --shard 1/1000" if " -f " in command else command)

    serve = f"exec {browsing.splitlines()[-1]} --listen 127.0.0.1:0 --http 127.0.0.1:0"
    with subprocess.Popen(
        ["bash", "-c", serve], cwd=ROOT / "docs", env=environment, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            address = next(
                found[1] for line in server.stderr if (found := re.search(r"dashboard at http://(\S+)/", line))
            )
            with contextlib.closing(http.client.HTTPConnection(address)) as connection:
                connection.request("GET", "/results.csv?only=stored")
                assert b"gemm m=512 n=6144 k=4096" in connection.getresponse().read()
        finally:
            server.terminate()
