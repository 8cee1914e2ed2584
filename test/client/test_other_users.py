"""What the other users of a host can and cannot do to a user's database and server."""

import fcntl
import gzip
import json
import os
import pwd
import shutil
import stat
import subprocess

import pytest
from client_harness import PROBLEM, ROOT, WARPTUNE, ask, refusal, run, stop_embedded_servers, wait_until

FEW = ("--replay", "frozen", "--trials", 1)
CUSTOM = "custom kernel=saxpy n=5"
SECRET = "trade_secret"
RELEASED = gzip.decompress((ROOT / "test/data/formats/2.db.gz").read_bytes())


def mode(file):
    return stat.S_IMODE(file.stat().st_mode)


def modes(database):
    return {file.name.removeprefix(database.name): mode(file) for file in database.parent.glob(f"{database.name}*")}


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def guest():
    """The words that run a command as another user."""
    nobody = pwd.getpwnam("nobody")
    words = ["setpriv", f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"]
    if os.geteuid() != 0 or subprocess.run([*words, WARPTUNE, "--version"], capture_output=True).returncode != 0:
        pytest.skip("needs root, and a build that other users can run")
    return words


def browse(server, path, form=None, under=()):
    """The status and the body. Bash makes the request, so that the socket is that of the user in `under`."""
    host, port = server.dashboard.removeprefix("http://").split(":")
    body = "" if form is None else json.dumps(form)
    request = (
        f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: {host}\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\n\r\n{body}"
    )
    command = [*under, "bash", "-c", f"exec 3<>/dev/tcp/{host}/{port}; cat >&3; cat <&3"]
    reply = subprocess.run(command, input=request.encode(), capture_output=True, check=True).stdout.decode()
    return int(reply.split()[1]), reply.partition("\r\n\r\n")[2]


def test_new_files_and_folders_are_private(serve, recorded, tmp_path, monkeypatch):
    database = tmp_path / "data/warptune/results.db"
    monkeypatch.setenv("WARPTUNE_CACHE", str(tmp_path / "cache"))
    serve("--db", database, "--http", "off")
    ask("tune", recorded[1], *FEW, "--db", database)
    run("db", "backup", tmp_path / "snapshot.db", "--db", database)
    assert modes(database) == dict.fromkeys(["", "-wal", "-shm", ".lock", ".next"], 0o600)
    assert mode(tmp_path / "snapshot.db") == 0o600
    assert {mode(database.parent), mode(tmp_path / "cache"), mode(tmp_path / "cache/cubins")} == {0o700}


def test_a_released_database_becomes_private_and_a_chosen_mode_stays(database, serve, tmp_path):
    snapshot = tmp_path / "snapshot.db"
    for file in (database, snapshot):
        file.write_bytes(RELEASED)
    with open(f"{database}.lock", "w") as lock, open(f"{database}.next", "w") as succession:
        for held in (lock, succession):  # As any user could, while these were open to all.
            fcntl.flock(held, fcntl.LOCK_EX)
        ask("best", PROBLEM)
        assert len(ask("results")) == 2
        assert set(modes(database).values()) == {0o600}
    run("db", "backup", snapshot)
    assert mode(snapshot) == 0o600
    stop_embedded_servers(database)

    database.chmod(0o640)
    snapshot.chmod(0o604)
    serve("--http", "off")
    run("db", "backup", snapshot)
    assert modes(database) == {"": 0o640, "-wal": 0o640, "-shm": 0o640, ".lock": 0o600, ".next": 0o600}
    assert mode(snapshot) == 0o604


def test_another_users_log_beside_the_database_is_refused(database, guest):
    database.write_bytes(RELEASED)
    planted = database.with_name(f"{database.name}-wal")
    planted.touch()
    shutil.chown(planted, "nobody")
    assert "belongs to another user" in refusal("best", PROBLEM, status=1)


def test_another_users_lock_files_in_a_shared_folder_keep_nobody_out(database, guest, recorded, serve):
    database.parent.chmod(0o1777)
    with open(f"{database}.lock", "w") as lock, open(f"{database}.next", "w") as succession:
        for held in (lock, succession):
            shutil.chown(held.name, "nobody")
            fcntl.flock(held, fcntl.LOCK_EX)
        ask("tune", recorded[1], *FEW)
        server = serve("--http", "off")
        assert len(ask("results", "--server", server.address)) == 1
        assert "owned by another server" in refusal("serve", "--listen", "127.0.0.1:0", "--http", "off", status=1)


def test_another_users_open_file_in_a_shared_folder_is_no_database(database, guest, recorded):
    database.parent.chmod(0o1777)
    database.touch()
    database.chmod(0o666)
    shutil.chown(database, "nobody")
    assert "belongs to another user" in refusal("tune", recorded[1], *FEW, status=1)
    assert database.read_bytes() == b""


def test_a_guest_may_look_up_and_tune_but_not_import_or_remove(serve, guest, recorded):
    server = serve("--http", "127.0.0.1:0")
    at = ("--server", server.address)
    ask("tune", recorded[1], *FEW, *at, under=guest)
    assert ask("best", recorded[1], "--replay", "frozen", *at, under=guest)[0]["source"] == "exact"
    assert "wgmma" in run("show", PROBLEM, "--ptx", *at, under=guest).stdout
    assert ask("jobs")[0]["client"].startswith("nobody@")
    table = run("export", *at, under=guest).stdout
    assert "only the server's own user may import" in refusal("import", "-", *at, stdin=table, under=guest, status=1)
    for command in (["forget", recorded[1]], ["prune"]):
        assert "may remove results" in refusal("db", *command, *at, under=guest, status=1)

    run("db", "forget", recorded[1], *at)
    run("import", "-", *at, stdin=table)
    (row,) = json.loads(browse(server, "/api/results?only=imported", under=guest)[1])["rows"]
    assert row["imported_by"].startswith("root@")


def test_a_guest_cancels_only_their_own_job(serve, guest, tmp_path, monkeypatch):
    monkeypatch.setenv("WARPTUNE_CACHE", str(tmp_path / "empty"))  # Compiling keeps the jobs running.
    server = serve("--http", "127.0.0.1:0")
    at = ("--server", server.address)
    slow = ("tune", "-f", ROOT / "bench/suites/gemm_core.txt", "--replay", "h200", "--detach", *at)
    ask(*slow)
    ask(*slow, under=guest)
    assert "cancel another user's job" in refusal("jobs", 1, "--cancel", *at, under=guest, status=1)
    assert browse(server, "/api/cancel", {"id": 1}, guest)[0] == 403
    ask("jobs", 2, "--cancel", *at, under=guest)
    assert browse(server, "/api/cancel", {"id": 2}, guest)[0] == 200
    assert browse(server, "/api/cancel", {"id": 1})[0] == 200
    wait_until(lambda: [job["state"] for job in ask("jobs")] == ["cancelled"] * 2)


def test_a_guest_sees_neither_source_nor_what_the_compiler_said_of_it(serve, guest, tmp_path):
    server = serve("--http", "127.0.0.1:0", "--allow-custom")
    at = ("--server", server.address)
    shutil.copy(ROOT / "examples/custom/saxpy.toml", tmp_path)
    source = (ROOT / "examples/custom/saxpy.cu").read_text()
    (tmp_path / "saxpy.cu").write_text(source.replace("float results", f"{SECRET} results"))
    run("tune", tmp_path / "saxpy.toml", "n=5", status=1)

    def said(command, under):
        done = subprocess.run([*under, WARPTUNE, *command, *at], capture_output=True, text=True)
        return done.stdout + done.stderr

    show = ["show", CUSTOM, "--source", "--config", "BLOCK=128,ITEMS=1"]
    for command in (show, ["jobs", "--json"], ["jobs", "1", "--json"], ["jobs", "1", "--watch"]):
        assert SECRET in said(command, ()), command
        assert SECRET not in said(command, guest), command
    for path in ("/api/jobs", "/api/job?id=1", "/jobs.csv"):
        assert SECRET in browse(server, path)[1], path
        assert SECRET not in browse(server, path, under=guest)[1], path
    code = "/api/code?form=source&device=h100&problem=" + CUSTOM.replace(" ", "%20").replace("=", "%3D")
    status, body = browse(server, code, under=guest)
    assert (status, "own user" in body) == (403, True)
