"""`warptune fleet tune` on a real Ray cluster. Ray may probe cloud metadata addresses as it starts, so test_fleet.py
runs these in a network namespace that has only loopback."""

import contextlib
import json
import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from client_harness import LIMIT_SECONDS, PROBLEM, ROOT, WARPTUNE, ask, run, wait_until

HEAD = "127.0.0.1:6379"
TOKEN = "a-token-that-no-log-may-show"
RECORDING = (ROOT / "tuner/replay/data/h200-sxm.recording").read_text().splitlines()
SUITE = [line.removeprefix("problem ") for line in RECORDING if line.startswith("problem gemm")][:10]


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.nodes = {}

    def start(self, name, *flags):
        """A node has its own host name, temporary folder and processes, which all end with the first."""
        log = self.folder / f"{name}.log"
        (self.folder / name).mkdir()
        isolated = ["unshare", "--uts", "--pid", "--mount-proc", "--kill-child"]
        named = ["sh", "-c", 'hostname "$0" && "$@"', name]
        ray = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--disable-usage-stats"]
        sizes = ["--num-cpus=1", "--num-gpus=1", "--object-store-memory=80000000", "--node-ip-address=127.0.0.1"]
        environment = os.environ | {"TMPDIR": str(self.folder / name), "PYTHONUNBUFFERED": "1"}
        environment |= {"WARPTUNE_CACHE": str(self.folder / "cache"), "WARPTUNE_NO_SHIPPED": "1"}
        environment["CUDA_VISIBLE_DEVICES"] = "99"  # What Ray takes for a GPU is none.
        environment.pop("PYTHONPATH", None)  # A node needs the programs, and not the package.
        with log.open("wb") as sink:
            command = [*isolated, *named, *ray, *sizes, *flags]
            node = self.nodes[name] = subprocess.Popen(command, env=environment, stdout=sink, stderr=sink)
        wait_until(lambda: node.poll() is not None or "Ray runtime started" in log.read_text())
        assert node.poll() is None, log.read_text()

    def lose(self, name):
        self.nodes[name].kill()
        self.nodes.pop(name).wait()

    def actor_folders(self, name):
        return list((self.folder / name).glob("warptune-fleet-*"))


@pytest.fixture(scope="module")
def cluster():
    links = json.loads(subprocess.check_output(["ip", "-json", "link", "show", "up"]))
    assert [link["ifname"] for link in links if link] == ["lo"], "run these through test_fleet.py"
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:  # Sockets need short paths.
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_AUTH_MODE", "disabled")
        patch.setenv("RAY_health_check_period_ms", "500")
        patch.setenv("WARPTUNE_PYTHON", sys.executable)
        made = Cluster(Path(folder))
        try:
            made.start("head", "--head", "--port=6379", "--include-dashboard=false", f"--temp-dir={folder}/ray")
            yield made
        finally:
            for name in list(made.nodes):
                made.lose(name)


@contextlib.contextmanager
def fleet(server, *words):
    command = [WARPTUNE, "fleet", "tune", "--ray", HEAD, "--server", server.address, "--json", *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as driver:
        try:
            yield driver
        finally:
            driver.kill()


def test_a_lost_node_costs_no_problem(cluster, serve, database, tmp_path, monkeypatch):
    cluster.start("second", f"--address={HEAD}", "--min-worker-port=20000", "--max-worker-port=20999")
    central = serve()
    (tmp_path / "suite.txt").write_text("\n".join(SUITE))
    monkeypatch.setenv("WARPTUNE_TOKEN", TOKEN)
    outcomes = []
    with fleet(central, "-f", tmp_path / "suite.txt", "--replay", "h200", "--trials", 3) as driver:
        for line in driver.stdout:
            outcomes.append(json.loads(line))
            if outcomes[-1]["node"] == "second" and "second" in cluster.nodes:
                assert len(outcomes) < len(SUITE) - 2, "the node has no further problem to lose"
                cluster.lose("second")
        assert driver.wait(LIMIT_SECONDS) == 0

    assert {outcome["node"] for outcome in outcomes} == {"head", "second"}
    assert sorted(outcome["problem"] for outcome in outcomes) == sorted(SUITE)
    assert {outcome["verdict"] for outcome in outcomes} <= {"added", "unchanged"}
    stored = {result["problem"]: result["config"] for result in ask("results", "--server", central.address)}
    assert stored == {outcome["problem"]: outcome["config"] for outcome in outcomes}
    central.stop()
    with contextlib.closing(sqlite3.connect(database)) as connection:
        assert sorted(row[0] for row in connection.execute("SELECT problem FROM searches")) == sorted(SUITE)

    wait_until(lambda: not cluster.actor_folders("head"))
    logs = [file for file in (cluster.folder / "ray").rglob("*") if file.is_file()]
    assert logs
    assert [file for file in logs if TOKEN.encode() in file.read_bytes()] == []


def test_a_problem_that_fails_does_not_stop_the_others(cluster, serve):
    huge = "gemm m=1000000 n=1000000 k=8 dtype=f16"
    flags = ["--ray", HEAD, "--server", serve().address, "--replay", "h200", "--trials", 3, "--actors", 2]
    done = run("fleet", "tune", "-f", "-", *flags, stdin=f"{huge}\n{SUITE[0]} name=fine", status=1)
    assert "fine: " in done.stdout
    assert done.stdout.endswith("(head), added\n")
    assert f"warptune: {huge}: " in done.stderr
    assert done.stderr.endswith("Of 2 problems: 1 added, 1 failed.\n")


def test_a_node_that_cannot_work_is_named(cluster, serve):
    flags = ["fleet", "tune", PROBLEM, "--ray", HEAD, "--server", serve().address]
    assert "on node head: warptune finds no GPU" in run(*flags, status=1).stderr
    assert "on node head: " in run(*flags, "--replay", "absent", status=2).stderr


def test_an_interrupt_frees_the_node(cluster, serve):
    wait_until(lambda: not cluster.actor_folders("head"))
    with fleet(serve(), SUITE[0], "--replay", "h200", "--strategy", "exhaustive", "--budget", "1h") as driver:
        (folder,) = wait_until(lambda: cluster.actor_folders("head"))
        wait_until(lambda: (folder / "results.db").exists() and ask("jobs", "--db", folder / "results.db"))
        watch = [WARPTUNE, "jobs", "1", "--watch", "--db", folder / "results.db"]
        with subprocess.Popen(watch, stderr=subprocess.PIPE, text=True) as watcher:
            driver.send_signal(signal.SIGINT)
            assert driver.wait(LIMIT_SECONDS) == 1
            assert "job 1 was cancelled" in watcher.communicate(timeout=LIMIT_SECONDS)[1]
    wait_until(lambda: not folder.exists())
