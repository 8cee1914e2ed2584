"""What the command line says of a result's audit and reference."""

import json

from client_harness import ask, run, stop_embedded_servers
from planting import plant_custom

CUSTOM = "custom kernel=saxpy n=1000000"


def test_a_majoritys_winner_is_audited_but_unchecked(recorded, database, tmp_path):
    replayed = run("tune", "gemm m=16 n=4096 k=4096 dtype=bf16 b=col", "--replay", "frozen", "--trials", 2).stdout
    assert "audit" not in replayed
    stop_embedded_servers(database)
    plant_custom(database, CUSTOM, "saxpy", "it does not compile")

    shown = run("results", CUSTOM, "--t4", tmp_path / "t4.json").stdout + run("results", CUSTOM).stdout
    for words in ("unchecked: no reference", "could all be wrong", "passed an audit of 700 launches"):
        assert words in shown
    assert ask("results", CUSTOM)[0]["own"]["audited_launches"] == 700
    assert json.loads((tmp_path / "t4.json").read_text())["metadata"]["reference"] == "majority"
