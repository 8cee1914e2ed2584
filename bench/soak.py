#!/usr/bin/env python3
"""Many clients look up and submit replayed jobs at once, while the server's memory is read.

It needs no GPU, `warptuned` on PATH and the warptune package. Exit status 1 if a client gets an error, or if the
server's memory grows by more than a tenth from the second quarter of the run to the last.
"""

import argparse
import collections
import itertools
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kills import Server

import warptune

MOST_GROWTH = 1.1


def work(address: str, problems: list[str], seed: int, end: float) -> "collections.Counter[str]":
    """One client, with a connection of its own."""
    client, generator = warptune.Client(address), random.Random(seed)
    counts: collections.Counter[str] = collections.Counter()
    jobs = []
    while time.monotonic() < end:
        choice, problem = generator.random(), generator.choice(problems)
        if choice < 0.01:
            jobs.append(client.tune(problem))
            counts["jobs"] += 1
            continue
        if choice < 0.1:
            problem = re.sub(r"\bm=\d+", f"m={generator.randint(1, 512)}", problem)
        client.refresh()
        counts[f"{client.lookup(problem, libraries=False).source} lookups"] += 1
    for job in jobs:
        job.wait()
    return counts


def resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="a file of recorded GEMMs")
    parser.add_argument("--replay", default="h200", metavar="NAME")
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=300)
    arguments = parser.parse_args()
    listing = subprocess.run(["warptune", "problems", "-f", arguments.suite], stdout=subprocess.PIPE, check=True)
    problems = listing.stdout.decode().splitlines()

    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder) / "results.db", arguments.replay)
        try:
            warptune.Client(server.address).tune(problems).wait()
            end = time.monotonic() + arguments.seconds
            memory = []
            with ThreadPoolExecutor(arguments.clients) as pool:
                clients = [pool.submit(work, server.address, problems, n, end) for n in range(arguments.clients)]
                while time.monotonic() < end:
                    memory.append(resident_mib(server.process.pid))
                    time.sleep(arguments.seconds / 200)
                counts = sum((client.result() for client in clients), collections.Counter())
        finally:
            server.kill()

    bounds = itertools.pairwise(len(memory) * quarter // 4 for quarter in range(5))
    quarters = [statistics.median(memory[first:last]) for first, last in bounds]
    done = ", ".join(f"{count} {what}" for what, count in counts.most_common())
    print(f"{arguments.clients} clients in {arguments.seconds:g} s, with no error: {done}.")
    print(f"The server's memory in each quarter: {', '.join(f'{mib:.0f}' for mib in quarters)} MiB.")
    return 0 if quarters[3] <= MOST_GROWTH * quarters[1] else 1


if __name__ == "__main__":
    sys.exit(main())
