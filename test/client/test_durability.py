"""Servers that are killed, stopped and overrun."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from client_harness import BUILD, LIMIT_SECONDS, ROOT, WARPTUNE, ask, refusal, wait_until

import warptune


@pytest.fixture
def benchmark(recorded, tmp_path, monkeypatch):
    """Runs a script of bench/ on the frozen recording."""
    suite = tmp_path / "suite.txt"
    suite.write_text("\n".join(recorded))
    monkeypatch.setenv("PATH", f"{BUILD / 'bin'}:{os.environ['PATH']}")

    def run_script(name, *flags):
        command = [sys.executable, ROOT / "bench" / name, suite, "--replay=frozen", *flags]
        return subprocess.run(command, capture_output=True, text=True, timeout=10 * LIMIT_SECONDS)

    return run_script


def test_random_kills_lose_nothing(benchmark):
    done = benchmark("kills.py", "--kills=8")
    assert done.returncode == 0, done.stderr
    assert "8 kills of the server" in done.stdout


def test_many_clients_get_no_error(benchmark):
    done = benchmark("soak.py", "--seconds=4", "--clients=16")
    assert "with no error" in done.stdout, done.stderr  # It is too short for the memory to settle.


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_waiting_command_outlasts_a_restart(serve, recorded, tmp_path, monkeypatch, how):
    monkeypatch.setenv("WARPTUNE_CACHE", str(tmp_path / "empty"))  # So that the job takes a while.
    first = serve("--replay", "frozen", "--drain", "0s")
    command = [WARPTUNE, "tune", recorded[1], "--trials=6", "--server", first.address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as waiting:
        wait_until(lambda: "job 1:" in first.log)
        ask("jobs", "--server", first.address)  # The server logs a job just before it tells the client its number.
        first.process.send_signal(how)
        assert first.process.wait(LIMIT_SECONDS) == (0 if how == signal.SIGTERM else -how)
        second = serve(address=first.address)
        assert waiting.wait(LIMIT_SECONDS) == 0
    (job,) = ask("jobs", "--server", second.address)
    assert (job["state"], job["resumed_count"], job["device"]) == ("done", 1, "replay:h200-sxm")


def test_a_left_job_waits_for_a_server_that_can_run_it(serve, recorded, tmp_path, monkeypatch):
    monkeypatch.setenv("WARPTUNE_CACHE", str(tmp_path / "empty"))
    recording = Path(os.environ["WARPTUNE_RECORDINGS"], "frozen.recording").read_text()
    (tmp_path / "own.recording").write_text(recording.replace("h200-sxm", "made-up"))
    first = serve("--replay", tmp_path / "own.recording")
    for problem in recorded[:2]:
        ask("tune", problem, "--trials=6", "--detach")
    first.process.kill()
    first.process.wait()

    unfit = serve()
    assert "stays queued" in refusal("jobs", 1, "--watch", status=1)
    assert ask("jobs", 2, "--cancel")[0]["state"] == "cancelled"
    unfit.stop()
    serve("--replay", tmp_path / "own.recording")
    assert ask("jobs", 1, "--watch")[0]["device"] == "replay:made-up"
    assert ask("jobs", 2)[0]["state"] == "cancelled"


def test_an_embedded_server_resumes_only_what_is_watched(serve, recorded, tmp_path, monkeypatch):
    monkeypatch.setenv("WARPTUNE_CACHE", str(tmp_path / "empty"))
    first = serve()
    for problem in recorded[:2]:
        ask("tune", problem, "--replay=frozen", "--trials=6", "--detach")
    first.process.kill()
    first.process.wait()
    ask("jobs", 1, "--watch")
    assert [(job["state"], job["resumed_count"]) for job in ask("jobs")] == [("queued", 0), ("done", 1)]


def test_a_waiting_command_notices_a_server_that_has_fallen_silent(serve, recorded, tmp_path, monkeypatch):
    monkeypatch.setenv("WARPTUNE_CACHE", str(tmp_path / "empty"))
    server = serve("--replay", "frozen")
    command = [WARPTUNE, "tune", recorded[0], "--server", server.address]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as waiting:
        wait_until(lambda: "job 1:" in server.log)
        time.sleep(0.5)
        server.freeze()
        try:
            assert "will go on when its server does" in waiting.communicate(timeout=LIMIT_SECONDS)[1]
        finally:
            server.process.kill()
            waiting.kill()


def test_a_request_id_and_a_priority_from_every_client(recorded):
    flags = ["--replay", "frozen", "--trials", 1, "--detach", "--request-id", "nightly"]
    (job,) = ask("tune", recorded[1], *flags, "--priority", -5)
    assert (job["priority"], "@" in job["client"]) == (-5, True)
    assert ask("tune", recorded[1], *flags, "--priority", -5)[0]["id"] == job["id"]
    assert "give a new one" in refusal("tune", recorded[0], *flags)
    assert "-100 to 100" in refusal("tune", recorded[0], "--priority", 101)

    client = warptune.Client(replay="frozen")
    (number,) = {client.tune(recorded[1], trials=1, priority=7, request_id="mine").id for _ in range(2)}
    assert ask("jobs", number)[0]["priority"] == 7
