"""`warptune db forget` reaches what a running server keeps in memory."""

import json
import urllib.request

from client_harness import ask, run


def test_the_dashboard_drops_a_forgotten_result(recorded, serve):
    server = serve("--http", "127.0.0.1:0")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def listed():
        with direct.open(f"{server.dashboard}/api/results") as page:
            return sorted(row["problem"] for row in json.load(page)["rows"])

    for problem in recorded[:2]:
        ask("tune", problem, "--replay", "frozen", "--trials", 1)
    assert listed() == sorted(recorded[:2])
    run("db", "forget", recorded[1])
    assert listed() == [recorded[0]]
