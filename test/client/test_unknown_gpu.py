"""A client whose GPU the server has never seen."""

import os
import subprocess
import sys

import pytest
from client_harness import BUILD, LIMIT_SECONDS

PROGRAM = """
import sys, warptune
from warptune import _native
name = _native.text_from("device_of", 0, 0) if sys.argv[2] == "named" else "fake-114sm"
launch = warptune.Client(sys.argv[1]).lookup("gemm m=16 n=4096 k=4096 dtype=bf16 b=col", libraries=False, device=name)
print(launch.device, launch.source, launch.family)
"""


def look_up(server, how, architecture=90):
    gpu = {"WARPTUNE_CUDA": str(BUILD / "test/fake_driver"), "FAKE_ARCHITECTURE": str(architecture), "FAKE_SMS": "114"}
    command = [sys.executable, "-c", PROGRAM, server.address, how]
    return subprocess.run(command, env=os.environ | gpu, capture_output=True, text=True, timeout=LIMIT_SECONDS)


@pytest.mark.parametrize(("architecture", "answer"), [(90, "nearest hopper_gemm"), (86, "default portable_gemm")])
def test_it_describes_itself_and_gets_an_answer(serve, monkeypatch, architecture, answer):
    monkeypatch.delenv("WARPTUNE_NO_SHIPPED")
    done = look_up(serve(), "named", architecture)
    assert done.stdout == f"fake-114sm {answer}\n", done.stderr


def test_a_lookup_alone_does_not_ask_the_driver(serve):
    assert "unknown device 'fake-114sm'" in look_up(serve(), "typed").stderr
