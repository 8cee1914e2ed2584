"""A search beside other processes, and one whose worker is killed. Nothing else may use the GPU meanwhile."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

PROBLEM = "gemm m=1024 n=1024 k=1024 dtype=bf16 b=col"
NEIGHBOUR = """
import sys, time, torch
x = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16)
(x @ x).sum().item()
print(flush=True)
sys.stdin.readline()
end = time.monotonic() + 20
while time.monotonic() < end:
    for _ in range(100):
        x @ x
    torch.cuda.synchronize()
"""


def disturbed(database):
    command = ["warptune", "results", "--stale", "--db", database]
    return "GPU was shared" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_a_process_that_computes_is_noticed_and_one_that_waits_is_not(tmp_path):
    with subprocess.Popen([sys.executable, "-c", NEIGHBOUR], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        try:
            other.stdout.readline()
            warptune.Client(db=tmp_path / "calm.db").tune(PROBLEM, trials=3).wait()
            other.stdin.close()
            warptune.Client(db=tmp_path / "busy.db").tune(PROBLEM, trials=3).wait()
        finally:
            other.kill()
    assert (disturbed(tmp_path / "calm.db"), disturbed(tmp_path / "busy.db")) == (False, True)


def test_a_job_outlasts_its_worker(tmp_path):
    job = warptune.Client(db=tmp_path / "results.db").tune([PROBLEM.replace("m=1024", f"m={m}") for m in (999, 1000)])
    server = (tmp_path / "results.db.lock").read_text().split()[0]
    killed = 0
    for _ in range(2):
        time.sleep(1.5)
        for process in Path("/proc").glob("[0-9]*"):
            try:
                parent = (process / "stat").read_text().rpartition(")")[2].split()[1]
                if parent == server and b"\0bench\0" in (process / "cmdline").read_bytes():
                    os.kill(int(process.name), signal.SIGKILL)
                    killed += 1
            except OSError:
                continue
    assert [result.failed for result in job.wait()] == [0, 0]
    assert killed > 0
