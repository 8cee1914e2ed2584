"""The life cycle of the server that clients start for themselves."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from client_harness import (
    PROBLEM,
    WARPTUNE,
    ask,
    embedded_servers,
    is_owned,
    run,
    stop_embedded_servers,
    wait_until,
)

import warptune


def test_clients_share_one_detached_server(database):
    read_end, write_end = os.pipe()
    subprocess.run([WARPTUNE, "jobs"], capture_output=True, check=True, pass_fds=[write_end])
    os.close(write_end)
    assert os.read(read_end, 1) == b""
    os.close(read_end)

    (server,) = embedded_servers(database)  # So it held neither that pipe nor stdout.
    assert os.getsid(server) == server
    run("jobs")
    assert embedded_servers(database) == [server]


def test_racing_clients_are_all_served(database):
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: ask("best", PROBLEM), range(6)))
    assert all(answer == answers[0] for answer in answers)


def test_it_ends_when_idle_and_the_next_call_starts_another(database):
    client = warptune.Client()
    first = client.lookup(PROBLEM)
    (server,) = embedded_servers(database)
    wait_until(lambda: not Path(f"/proc/{server}").exists())  # A zombie would still be listed.
    assert not is_owned(database)
    client.refresh()
    assert client.lookup(PROBLEM).config == first.config


def test_a_job_is_submitted_once_after_the_server_was_killed(database, recorded):
    client = warptune.Client(replay="frozen")
    client.lookup(recorded[0])
    stop_embedded_servers(database, signal.SIGKILL)
    job = client.tune(recorded[0])
    job.wait()
    assert [listed["id"] for listed in ask("jobs")] == [job.id]


def test_a_job_can_be_awaited_after_its_server_has_gone(database, recorded):
    job = warptune.Client(replay="frozen").tune(recorded[0])
    wait_until(lambda: ask("jobs", job.id)[0]["state"] == "done")
    stop_embedded_servers(database)
    assert [result.problem for result in job.wait()] == recorded[:1]


def test_it_gives_way_to_serve(database, serve):
    client = warptune.Client()
    client.lookup(PROBLEM)
    serve()
    wait_until(lambda: not embedded_servers(database))
    client.refresh()
    client.lookup(PROBLEM)
    assert not embedded_servers(database)


def test_a_client_outlasts_a_restart_of_its_server(serve):
    server = serve()
    client = warptune.Client(server.address)
    first = client.lookup(PROBLEM)
    server.stop()
    serve(address=server.address)
    client.refresh()
    assert client.lookup(PROBLEM).config == first.config


def test_a_server_that_cannot_start_says_why(database):
    database.write_text("A list of groceries, not a database.\n" * 50)
    with pytest.raises(warptune.Error, match=r"could not start: .*not a warptune database"):
        warptune.Client().lookup(PROBLEM)
