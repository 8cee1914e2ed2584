#!/usr/bin/env python3
"""Kills a server, or one of its workers, at random moments of replayed jobs, and looks for anything that is lost.

It needs no GPU, and `warptune` and `warptuned` on PATH. Exit status 1 if an acknowledged job or a reported trial is
gone, the database is damaged, a worker outlives its server, or a winner differs from that of an undisturbed run.
"""

import argparse
import contextlib
import itertools
import json
import os
import random
import re
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

LIMIT_SECONDS = 300


def rows(database: Path, query: str, *values: object) -> list[Any]:
    with contextlib.closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as connection:
        return connection.execute(query, values).fetchall()


def is_alive(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


class Server:
    def __init__(self, database: Path, replay: str) -> None:
        log = database.with_suffix(".log")
        command = ["warptuned", "--no-shipped", "--listen=127.0.0.1:0", "--http=off", f"--replay={replay}"]
        with log.open("wb") as sink:
            self.process = subprocess.Popen([*command, f"--db={database}"], stdout=sink, stderr=sink)
        while not (found := re.search(r"listening on (\S+)\n", log.read_text())):
            if self.process.poll() is not None:
                sys.exit(f"warptuned did not start:\n{log.read_text()}")
            time.sleep(0.005)
        self.address = found[1]

    def ask(self, *arguments: str, stdin: str = "") -> list[dict[str, Any]]:
        command = ["warptune", *arguments, "--server", self.address, "--json"]
        done = subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, timeout=LIMIT_SECONDS)
        if done.returncode != 0:
            sys.exit(f"`warptune {' '.join(arguments)}` failed")
        return [json.loads(line) for line in done.stdout.splitlines()]

    def workers(self) -> list[int]:
        found = []
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                if int(stat.read_text().rpartition(")")[2].split()[1]) == self.process.pid:
                    found.append(int(stat.parent.name))
        return found

    def kill(self) -> None:
        workers = self.workers()
        self.process.kill()
        self.process.wait()
        deadline = time.monotonic() + 10
        while any(map(is_alive, workers)):
            if time.monotonic() > deadline:
                sys.exit("a worker has outlived its server")
            time.sleep(0.005)


class Run:
    """One database, whose jobs are submitted once and then have to get by."""

    def __init__(self, database: Path, replay: str, problems: list[str]) -> None:
        self.database, self.replay, self.problems = database, replay, problems
        self.server = Server(database, replay)
        self.job_ids = self.submit()
        self.reported: dict[tuple[int, str], int] = {}
        self.finished: dict[int, int] = {}

    def submit(self) -> list[int]:
        shares = [self.problems[start::2] for start in range(2)]
        command = ["tune", "-f", "-", "--detach", "--budget=1h", "--request-id"]
        return [self.server.ask(*command, str(n), stdin="\n".join(share))[0]["id"] for n, share in enumerate(shares)]

    def is_done(self) -> bool:
        """Notes what the server reports, and holds it to what it reported before."""
        jobs = {job["id"]: job for job in self.server.ask("jobs")}
        if sorted(jobs) != self.job_ids:
            sys.exit(f"the jobs are {sorted(jobs)}, and {self.job_ids} were acknowledged")
        for number, job in jobs.items():
            if job["state"] in ("failed", "cancelled") or job["finished_count"] < self.finished.get(number, 0):
                sys.exit(f"job {number} has gone backwards: {job}")
            self.finished[number] = job["finished_count"]
            if job["progress"]:
                key = number, job["progress"]["problem"]
                self.reported[key] = max(self.reported.get(key, 0), job["progress"]["tried"])
        return all(job["state"] == "done" for job in jobs.values())

    def kill_and_restart(self) -> None:
        self.server.kill()
        if (verdict := rows(self.database, "PRAGMA integrity_check")) != [("ok",)]:
            sys.exit(f"the database is damaged: {verdict}")
        self.server = Server(self.database, self.replay)
        for key, tried in self.reported.items():
            [(stored,)] = rows(self.database, "SELECT count(*) FROM trials WHERE job_id = ? AND problem = ?", *key)
            if stored < tried:
                sys.exit(f"{tried} trials of {key} were reported, and {stored} are stored")

    def finish(self) -> list[Any]:
        """Returns the winners."""
        for number in self.job_ids:
            self.server.ask("jobs", str(number), "--watch")
        if self.submit() != self.job_ids:
            sys.exit("a repeated request made a new job")
        if rows(self.database, "SELECT count(DISTINCT result_id) FROM trials WHERE outcome = 'tuned'") != [
            (len(self.problems),)
        ]:
            sys.exit("a problem was stored twice, or not at all")
        return rows(self.database, "SELECT problem, family, config, own_config FROM best ORDER BY problem")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="a file of two or more recorded problems")
    parser.add_argument("--replay", default="h200", metavar="NAME")
    parser.add_argument("--kills", type=int, default=100, help="of the server (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    listing = subprocess.run(["warptune", "problems", "-f", arguments.suite], stdout=subprocess.PIPE, check=True)
    problems = listing.stdout.decode().splitlines()
    generator = random.Random(arguments.seed)
    kills = worker_kills = reported = 0

    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        os.environ.setdefault("WARPTUNE_CACHE", folder)
        cache = Path(os.environ["WARPTUNE_CACHE"]) / "cubins"

        def start(name: str) -> Run:
            run = Run(Path(folder) / f"{name}.db", arguments.replay, problems)
            stack.callback(lambda: run.server.kill())
            return run

        winners = start("undisturbed").finish()
        for number in itertools.count():
            if kills >= arguments.kills:
                break
            # With every cubin at hand a replay is over at once, and has no worker.
            cubins = sorted(file for file in cache.iterdir() if file.is_file())
            for cubin in generator.sample(cubins, min(len(cubins), 6)):
                cubin.unlink()
            run = start(str(number))
            while kills < arguments.kills:
                time.sleep(generator.expovariate(1 / 0.4))
                if run.is_done():
                    break
                if generator.random() < 0.25 and (workers := run.server.workers()):
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(generator.choice(workers), signal.SIGKILL)
                        worker_kills += 1
                else:
                    run.kill_and_restart()
                    kills += 1
            if (got := run.finish()) != winners:
                sys.exit(f"the winners differ: {set(got) ^ set(winners)}")
            run.server.kill()
            reported += sum(run.reported.values())
    print(f"{kills} kills of the server and {worker_kills} of a worker, in {number} runs of {len(problems)} problems.")
    print(f"No job was lost, nor any of {reported} reported trials. Every run had the undisturbed winners.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
