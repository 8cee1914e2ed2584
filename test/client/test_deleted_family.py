"""A stored result of a family that does not exist stays in the history, and its problem gets another answer.

test/data/deleted_family.db.gz was written by a warptune that had the family hopper_narrow. That family is the winner of
all three results in it: a replayed search of LAYER in which cuDNN came second, and imports of LAYER and PAIR for the
H200.
"""

import csv
import gzip
import json
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
from client_harness import ROOT, ask, refusal, run

DELETED = "hopper_narrow"
LAYER = "conv n=64 c=64 k=64 size=56x56 filter=3x3 pad=1 dtype=f16"
PAIR = "conv n=64 c=64 k=256 size=56x56 filter=3x3 pad=1 hidden=64 dtype=f16"
STORED = {
    (LAYER, "replay:h200-sxm", DELETED),
    (LAYER, "h200-sxm", DELETED),
    (PAIR, "h200-sxm", f"{DELETED}+hopper_conv"),
}
REPLAY = ("--replay", "h200-sxm")
DEVICE = (
    'name: "h200-sxm" product: "NVIDIA H200" architecture: 90 sm_count: 132 shared_bytes_per_block: 232448'
    " shared_bytes_per_sm: 233472 l2_bytes: 62914560 memory_bytes: 150109880320 sm_clock_mhz: 1980"
    " memory_gb_per_s: 4814.304"
)
RECORDING = f"""format 1
device {DEVICE}
family 0 {DELETED} b9ed8f054255c3ee 0 warpgroups,tile_p,tile_q,stages,dynamic,evict
family 1 hopper_strips 0b5f22a6fb8f1f64 0 tile_p,stages
problem {LAYER}
ok 0 3,8,28,2,0,0 27.97
ok 1 28,3 30.0
"""
"""The deleted family is the faster of the two."""


@pytest.fixture(autouse=True)
def _stored(database):
    database.write_bytes(gzip.decompress((ROOT / "test/data/deleted_family.db.gz").read_bytes()))


def winners(rows):
    return {(row["problem"], row["device"], row["family"]) for row in rows}


def page(server, path, **query):
    with build_opener(ProxyHandler({})).open(f"{server.dashboard}{path}?{urlencode(query)}") as response:
        return response.read().decode()


def test_it_is_listed_as_stale_and_exported():
    results = ask("results")
    assert winners(results) == STORED
    assert all(result["stale"] for result in results)
    assert DELETED in run("results", LAYER, "--trials", *REPLAY).stdout
    assert winners(csv.DictReader(run("export").stdout.splitlines())) == STORED
    assert ask("db", "check")[0]["results"] == len(STORED)


@pytest.mark.parametrize(
    ("problem", "flags"),
    [
        (LAYER, ("--device", "h200")),
        (PAIR, ("--device", "h200")),
        (LAYER, ("--device", "h100")),
        (LAYER.replace("n=64", "n=60"), REPLAY),
    ],
    ids=["same problem", "half of a pair", "another device", "another size"],
)
def test_a_lookup_gets_a_kernel_that_exists(problem, flags):
    (answer,) = ask("best", problem, *flags)
    assert DELETED not in answer["family"]
    assert answer["source"] != "exact"
    assert answer["time_us"] is None


def test_the_library_that_came_second_is_served_with_its_own_time():
    (answer,) = ask("best", LAYER, *REPLAY)
    assert (answer["family"], answer["source"]) == ("cudnn", "exact")
    assert answer["time_us"] == pytest.approx(39.33)


def test_show_compiles_another_kernel_and_refuses_the_deleted_one():
    assert DELETED not in run("show", LAYER, "--device", "h200").stdout
    assert "hopper_strips" in refusal("show", LAYER, "--device", "h200", "--config", f"family={DELETED}")


def test_the_dashboard_shows_it(serve):
    server = serve("--http", "127.0.0.1:0")
    assert winners(csv.DictReader(page(server, "/results.csv").splitlines())) == STORED
    assert json.loads(page(server, "/api/overview"))
    assert json.loads(page(server, "/api/charts", device="h200-sxm"))
    for problem, device, family in STORED:
        view = json.loads(page(server, "/api/problem", problem=problem, device=device))
        assert view["result"]["family"] == family
        assert DELETED not in view["served"]["family"]


@pytest.mark.parametrize("flags", [(), ("--stale",)])
def test_tuning_again_replaces_it_and_keeps_it_in_the_history(flags, serve, tmp_path, monkeypatch):
    (tmp_path / "h200-sxm.recording").write_text(RECORDING)
    monkeypatch.setenv("WARPTUNE_RECORDINGS", str(tmp_path))
    server = serve("--http", "127.0.0.1:0")
    (result,) = ask("tune", LAYER, *REPLAY, "--trials", 3, *flags, "--server", server.address)
    assert result["family"] == "hopper_strips"
    (answer,) = ask("best", LAYER, *REPLAY, "--server", server.address)
    assert (answer["family"], answer["source"]) == ("hopper_strips", "exact")
    view = json.loads(page(server, "/api/problem", problem=LAYER, device="replay:h200-sxm"))
    assert [row["family"] for row in view["history"]] == ["hopper_strips", DELETED]


def test_the_shipped_search_of_its_problem_loads_and_replays(serve, monkeypatch):
    monkeypatch.delenv("WARPTUNE_NO_SHIPPED")
    server = serve("--http", "127.0.0.1:0")
    assert "hopper_strips" in page(server, "/trials.csv", problem=LAYER, device="h200-sxm", shipped=1)
    (result,) = ask("tune", LAYER, "--replay", "h200-sxm", "--trials", 3, "--server", server.address)
    assert result["own"]["candidate"]["family"] != DELETED
