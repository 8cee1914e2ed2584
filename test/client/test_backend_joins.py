"""The backend's launches for several products: q, k and v side by side, and gate and up from one weight."""

import re

import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

from backend_cases import QUICK, Attention, GatedInOne  # noqa: E402
from simulated_backend import SimulatedBackend, check, problems  # noqa: E402
from torch import nn  # noqa: E402
from torch._inductor.utils import run_and_get_code  # noqa: E402


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    torch.manual_seed(0)
    return SimulatedBackend(monkeypatch)


def parts():
    return sorted(match[1] if (match := re.search(r"parts=(\S+)", line)) else "" for line in problems())


@pytest.mark.parametrize("biases", [(False,) * 3, (True,) * 3, (True, False, True)])
@torch.no_grad()
def test_q_k_and_v_are_one_launch_whose_columns_attention_reads_in_place(biases):
    code = check(Attention(biases), torch.randn(2, 5, 128))
    assert parts() == ["", "128x64x64"]
    assert code.count("extern_kernels.") == 2
    assert len(re.findall(r"^cpp_fused", code, re.MULTILINE)) == any(biases)


@torch.no_grad()
def test_the_parts_race_on_their_own_if_their_join_loses(gpu):
    gpu.wins = lambda line: "parts" not in line
    check(Attention((True,) * 3), torch.randn(2, 5, 128))
    assert parts() == [""] * 4
    assert sum(row.count for row in warptune.torch.report().rows) == 4


def test_what_a_backward_pass_saves_is_not_joined():
    check(Attention((True,) * 3), torch.randn(2, 5, 128))
    assert parts() == [""] * 4


@torch.no_grad()
def test_a_product_that_needs_an_earlier_ones_result_does_not_join_it():
    def program(x, w, v):
        first = x @ w
        return first.flip(0), (x @ (v + first.sum())).flip(0)

    check(program, torch.randn(4, 8), torch.randn(8, 64), torch.randn(8, 64), tolerance=1e-3)
    assert parts() == ["", ""]


@torch.no_grad()
def test_a_launch_joins_at_most_three_parts_that_start_on_whole_tiles():
    layers = nn.ModuleList(nn.Linear(8, width) for width in (64, 128, 64, 64, 20, 64))
    check(lambda x: [layer(x).flip(0) for layer in layers], torch.randn(4, 8))
    assert parts() == ["", "64x128x64", "64x20"]


@torch.library.custom_op("joins_test::second_row", mutates_args=(), tags=[torch.Tag.needs_fixed_stride_order])
def second_row(y: torch.Tensor) -> torch.Tensor:
    return y.as_strided([64], [1], y.storage_offset() + 64).clone()


second_row.register_fake(lambda y: y.new_empty(64))


@pytest.mark.parametrize(
    "reader", [lambda y: y, lambda y: y.split(16, 1), lambda y: y.as_strided([9], [20]).flip(0), second_row]
)
@torch.no_grad()
def test_a_result_whose_strides_matter_is_not_joined(reader):
    check(lambda x, w, v: (reader(x @ w), reader(x @ v)), torch.randn(4, 8), torch.randn(8, 64), torch.randn(8, 64))
    assert parts() == ["", ""]


@pytest.mark.parametrize("bias", [False, True])
@torch.no_grad()
def test_gate_and_up_in_one_weight_are_a_pair(bias):
    code = check(GatedInOne(bias), torch.randn(2, 5, 16))
    assert ["acc2" in line for line in problems()] == [True]
    assert "cpp_fused" not in code


@pytest.mark.parametrize("trains", [False, True])
def test_halves_that_are_not_taken_as_a_pair_are_put_together_again(gpu, trains):
    gpu.wins = lambda line: False
    model, x = GatedInOne(True).requires_grad_(trains), torch.randn(2, 5, 16)
    ours = check(model, x)
    _, (theirs,) = run_and_get_code(torch.compile(model, options=QUICK), x)
    assert re.sub(r"# AOT ID.*", "", ours) == re.sub(r"# AOT ID.*", "", theirs)
    assert ["acc2" in line for line in gpu.raced] == [not trains]
