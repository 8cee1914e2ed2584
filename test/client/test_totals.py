"""Each result's share of the hardware's limit, and the totals under a table."""

import json
import re

import pytest
from client_harness import ask, run, stop_embedded_servers

import warptune

REPLAY = ("--replay", "frozen")
H100_BYTES_PER_US = 3352e3
H100_BF16_FLOPS_PER_US = 132 * 1980 * 4096


def line_of(m):
    return f"gemm m={m} n=4096 k=4096 dtype=bf16 b=col"


def store(device, times):
    """Imports made-up results. `times` has the own kernel's and the library's microseconds, by problem."""
    library = "algo=66,tile=312,split_k=1,reduction=0,swizzle=0,custom=1,stages=35,inner=0,cluster=4,workspace=0"
    rows = []
    for line, (own_us, library_us) in times.items():
        (first,) = ask("space", line, "--device", device, "--limit", 1)
        row = {"problem": line, "device": device, "family": first["family"], "config": first["config"]}
        other = {"other_family": "cublaslt", "other_config": library, "other_revision": "130100"}
        rows.append(row | {"time_us": own_us} | (other | {"other_time_us": library_us} if library_us else {}))
    run("import", "-", stdin="".join(json.dumps(row) + "\n" for row in rows))


def test_the_limit_is_the_longer_of_traffic_and_arithmetic():
    tf32, add = "gemm m=4096 n=4096 k=4096 dtype=f32 math=tf32", 'elementwise shape=1048576 dtype=f32 expr="x + y"'
    store("h100", {line_of(16): (20, 0), line_of(4096): (200, 0), tf32: (400, 0), add: (10, 0)})
    limits = [result["limit_us"] for result in ask("results")]
    product_us = 2 * 4096**3 / H100_BF16_FLOPS_PER_US
    decode_bytes = 2 * (4096**2 + 2 * 16 * 4096)
    assert limits == pytest.approx(
        [decode_bytes / H100_BYTES_PER_US, product_us, 2 * product_us, 12 * 2**20 / H100_BYTES_PER_US]
    )
    assert re.findall(r" (\d+)% (?!interval)", run("results").stdout) == ["50", "64", "64", "38", "63"]


def test_a_job_is_weighed_by_time_and_count_whenever_it_is_shown(recorded, tmp_path, database):
    (tmp_path / "model.txt").write_text(f"{recorded[0]} count=100\n{recorded[1]}\n")
    shown = run("tune", "-f", tmp_path / "model.txt", *REPLAY).stdout
    stop_embedded_servers(database)
    (job,) = ask("jobs")
    results = ask("jobs", job["id"])[0]["results"]
    assert [result["count"] for result in results] == [100, 0]

    def total(of):
        return 100 * of(results[0]) + of(results[1])

    own, library = (total(lambda result, side=side: result[side]["timing"]["median_us"]) for side in ("own", "library"))
    share = total(lambda result: result["limit_us"]) / total(lambda result: result["time_us"])
    for text in shown, run("jobs", job["id"]).stdout:
        assert "Together and with their counts, these 2 problems" in text
        assert f"at {share:.0%} of the limit" in text
        assert f" us, {library / own:.3f}x." in text


def test_a_very_slow_library_is_set_apart():
    store("h100", {line_of(16): (20, 22), line_of(32): (80, 84), line_of(1): (20, 1240)})
    assert run("results").stdout.splitlines()[-2:] == [
        "Own kernels against the library on 3 problems: 120.0 us against 1346 us, 11.217x. The worst is 1.050x.",
        "On 1 problem the library is over 3 times slower. Your framework may have a faster kernel there."
        " The others give 1.060x.",
    ]


def test_python_gets_the_limit(recorded):
    (result,) = warptune.Client(replay="frozen").tune(recorded[0], trials=2).wait()
    assert result.limit_us == ask("results", *REPLAY)[0]["limit_us"]
    assert 0.1 < result.limit_us / result.own.time_us < 1


@pytest.mark.usefixtures("recorded")
def test_chained_times_are_not_added_to_others():
    run("tune", "gemm m=16,512 n=4096 k=4096 dtype=bf16 b=col", *REPLAY, "--trials", 1)
    store("replay:h200-sxm", {line_of(32): (80, 84)})
    text = run("results").stdout
    assert "these 2 problems" in text
    assert "leaves out 1 chained result" in text
