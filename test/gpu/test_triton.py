"""warptune.autotune on a real GPU."""

import runpy
from pathlib import Path

import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
triton = pytest.importorskip("triton", reason="Triton is not installed")
tl = triton.language
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

EXAMPLES = Path(__file__).resolve().parents[2] / "examples/custom"
N = 5000


@pytest.fixture(scope="module", autouse=True)
def _own_database(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WARPTUNE_DB", str(tmp_path_factory.mktemp("warptune") / "results.db"))
        patch.delenv("WARPTUNE_SERVER", raising=False)
        yield


def configs(*sizes):
    return [triton.Config({"BLOCK": size}) for size in sizes]


def grid(meta):
    return (triton.cdiv(N, meta["BLOCK"]),)


@triton.jit
def scale(x, y, factor, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK != 32)
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < (n // 2 if BLOCK == 4096 else n)
    tl.store(y + offsets, factor * tl.load(x + offsets, inside), inside)


@triton.jit
def total(x, out, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out, tl.sum(tl.load(x + offsets, offsets < n, other=0)))


@pytest.mark.parametrize("example", ["triton_add.py", "triton_matmul.py"])
def test_an_example_tunes_once(example):
    for searches in (1, 0):
        names = runpy.run_path(str(EXAMPLES / example), run_name="__main__")
        results = names[example.removeprefix("triton_").removesuffix(".py")].results.values()
        assert [result.failed for result in results] == [0] * searches


def test_a_wrong_configuration_loses_although_the_output_already_holds_the_answer():
    kernel = warptune.autotune(configs(4096, 32, 128), ["n"], reference=lambda x, factor: factor * x)(scale)
    x = torch.randn(N + 1, device="cuda")[1:]
    with pytest.warns(UserWarning, match="2 of 3 configurations failed"):
        kernel[grid](x, 1.5 * x, 1.5, N)
    assert kernel.best_config.kwargs == {"BLOCK": 128}


def test_with_no_reference_half_an_output_wins_only_if_no_configuration_writes_more():
    kernel = warptune.autotune(configs(4096, 128), ["n"])(scale)
    x, y = torch.ones(2, N, device="cuda")
    with pytest.warns(UserWarning, match="1 of 2 configurations failed"):
        kernel[grid](x, y, 3.0, N)
    assert y.eq(3).all()
    warptune.autotune(configs(256, 128), ["n"])(scale)[grid](x, y, 5.0, 100)
    assert y.tolist() == [5] * 100 + [3] * (N - 100)


def test_a_kernel_that_works_in_place_runs_once_on_the_callers_data():
    kernel = warptune.autotune(configs(64, 128, 256), ["n"], restore_value=["x"], reference=lambda x: 2 * x)(scale)
    x = torch.ones(N, device="cuda", dtype=torch.bfloat16)
    kernel[grid](x, x, 2.0, N)
    assert x.eq(2).all()
    assert [result.failed for result in kernel.results.values()] == [0]


def test_reset_to_zero_and_pruning():
    pruning = {"early_config_prune": lambda all_configs, named, **_: all_configs[1:]}
    kernel = warptune.autotune(
        configs(64, 128, 256), ["n"], pruning, reset_to_zero=["out"], reference=lambda x: x.sum()
    )(total)
    x, out = torch.ones(N, device="cuda", dtype=torch.int32), torch.full((1,), 7, device="cuda", dtype=torch.int32)
    kernel[grid](x, out, n=N)
    assert out.item() == N
    assert [(result.tried, result.failed) for result in kernel.results.values()] == [(2, 0)]


def test_a_hook_leaves_the_search_to_triton():
    hooked = [triton.Config({"BLOCK": size}, pre_hook=lambda named: named["out"].zero_()) for size in (64, 128)]
    x, out = torch.ones(N, device="cuda"), torch.ones(1, device="cuda")
    with pytest.warns(UserWarning, match="left to Triton's own tuner"):
        warptune.autotune(hooked, ["n"])(total)[grid](x, out, N)
    assert out.item() == N
