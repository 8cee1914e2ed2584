"""Gives each test a database of its own, and no server but those that it starts."""

import ctypes
import os
import socket
from pathlib import Path

import pytest
from client_harness import ROOT, Server, stop_embedded_servers

# WARPTUNE_RECORDINGS may name another folder that has a frozen.recording.
RECORDINGS = Path(os.environ.get("WARPTUNE_RECORDINGS", ROOT / "test/data"))

# malloc fills new memory with the complement of this value's lowest byte. All ones are NaN in each float, so a test
# that reads what nothing wrote fails each time.
M_PERTURB = -6
ctypes.CDLL(None).mallopt(M_PERTURB, 0x100)


@pytest.fixture(scope="session")
def cubin_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def database(tmp_path, monkeypatch, cubin_cache):
    path = tmp_path / "results.db"
    monkeypatch.setenv("WARPTUNE_DB", str(path))
    monkeypatch.setenv("WARPTUNE_CACHE", str(cubin_cache))
    monkeypatch.setenv("WARPTUNE_NO_SHIPPED", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "client/python"))
    monkeypatch.delenv("WARPTUNE_SERVER", raising=False)
    yield path
    stop_embedded_servers(path)


@pytest.fixture
def recorded(monkeypatch):
    """The problems of the recording "frozen", which servers then know."""
    monkeypatch.setenv("WARPTUNE_RECORDINGS", str(RECORDINGS))
    lines = (RECORDINGS / "frozen.recording").read_text().splitlines()
    problems = [line.removeprefix("problem ") for line in lines if line.startswith("problem ")]
    assert len(problems) >= 2
    return problems


@pytest.fixture
def serve(tmp_path):
    """Starts servers, which end with the test."""
    servers = []

    def start(*flags, **options):
        servers.append(Server(tmp_path / f"server{len(servers)}.log", *flags, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def dead_address():
    """A port that the test holds and does not listen on."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"
