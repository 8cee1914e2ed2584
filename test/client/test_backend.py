"""What the backend of torch.compile fuses and computes. Inductor compiles for the CPU, and the GPU is simulated."""

import random
import re

import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

from backend_cases import QUICK, check_random_programs  # noqa: E402
from simulated_backend import SimulatedBackend, check, compiled, problems  # noqa: E402
from torch import nn  # noqa: E402
from torch._inductor.utils import run_and_get_code  # noqa: E402
from torch.nn import functional  # noqa: E402

from warptune._torch import timing  # noqa: E402
from warptune._torch.backend import choosing, launching, rewriting, tensors, views  # noqa: E402


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    torch.manual_seed(0)
    return SimulatedBackend(monkeypatch)


def epilogues():
    """The formulas that warptune runs, without the brackets that only group."""
    found = [re.search(r'epilogue="(.*)"', line) for line in problems()]
    return sorted(re.sub(r"[()]", "", match[1]) if match else "acc" for match in found)


@pytest.mark.parametrize(("seeds", "with_gradients"), [(range(24), False), (range(100, 108), True)])
def test_random_programs_give_pytorchs_results(gpu, seeds, with_gradients):
    gpu.reads_lines = False
    check_random_programs(seeds, "cpu", torch.float64, with_gradients, 1e-6)
    assert sum("epilogue" in line for line in gpu.ran) >= len(seeds) // 2
    gpu.check_lines()


def test_a_reshape_has_the_strides_that_pytorch_gives_a_real_tensor():
    rng, outcomes = random.Random(0), set()
    for _ in range(3000):
        shape = rng.choices([1, 1, 2, 3, 4], k=rng.randrange(6))
        order, stored = rng.sample(range(len(shape)), len(shape)), [rng.choice([n, n, n, 1]) for n in shape]
        real = torch.arange(torch.Size(stored).numel()).view(stored).expand(shape).permute(order)
        wanted = [1] * rng.randrange(1, 5)
        for extent in shape:
            for factor in [2, 2] if extent == 4 else [extent]:
                wanted[rng.randrange(len(wanted))] *= factor
        try:
            strides = views.reshaped(views.strided(real.shape, real.stride()), wanted).stride()
        except tensors.UnsupportedError:
            with pytest.raises(RuntimeError, match="not compatible"):
                real.view(wanted)
            outcomes.add("refused")
        else:
            assert torch.equal(real.as_strided(wanted, strides), real.reshape(wanted))
            outcomes.add("viewed")
    assert len(outcomes) == 2


def test_a_tensor_whose_axes_cannot_merge_around_one_of_extent_1_is_left_to_inductor():
    a, b, scale = torch.randn(6, 4), torch.randn(4, 4), torch.randn(2, 1, 3, 1).permute(2, 1, 0, 3)
    check(lambda a, b, scale: (a @ b).view(3, 1, 2, 4) * scale, a, b, scale)
    assert epilogues() == ["acc"]


def test_activations_become_the_languages_functions():
    def spelled_out_gelu(y):
        return 0.5 * y * (1.0 + torch.tanh((2.0 / torch.pi) ** 0.5 * (y + 0.044715 * torch.pow(y, 3.0))))

    activations = [functional.gelu, nn.GELU("tanh"), spelled_out_gelu, functional.silu, lambda y: y.sigmoid() * y]
    inputs = torch.randn(len(activations), 8, 16)
    check(lambda xs, w: [f(x @ w) for f, x in zip(activations, xs, strict=True)], inputs, torch.randn(16, 8))
    assert epilogues() == ["gelu_tanhacc"] * 2 + ["geluacc"] + ["siluacc"] * 2


@torch.no_grad()
def test_a_residual_block_needs_no_kernel_but_its_convolutions():
    def unit(inputs, outputs, size):
        norm = nn.BatchNorm2d(outputs)
        for tensor in norm.weight, norm.bias, norm.running_mean, norm.running_var:
            tensor.uniform_(0.5, 2)
        return nn.Sequential(nn.Conv2d(inputs, outputs, size, padding="same", bias=False), norm)

    units = nn.ModuleList([unit(4, 8, 3), unit(8, 8, 1), unit(4, 8, 1)]).eval().to(memory_format=torch.channels_last)
    x = torch.randn(2, 4, 6, 6).contiguous(memory_format=torch.channels_last)
    code = check(lambda x: (units[1](units[0](x).relu()) + units[2](x)).relu(), x)
    norm = "acc - t0[k] * rsqrtt1[k] + 1e-05 * t2[k] + t3[k]"
    assert epilogues() == [norm, f"relu{norm}", f"relut4 + {norm}"]
    assert code.count("extern_kernels.") == code.count("extern_kernels.warptune(") == 3
    assert "cpp_fused" not in code


@torch.no_grad()
def test_convolutions_keep_the_memory_format_that_inductor_chooses():
    model = nn.Sequential(nn.Conv2d(4, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 8, 3))
    check(model, torch.randn(2, 4, 12, 12))
    assert len(problems()) == 2
    assert not any("strides" in line for line in problems())  # Channels-last is a problem's default.


def test_gate_and_up_are_one_launch_unless_the_backward_pass_needs_them():
    gate, up, x = nn.Linear(8, 16), nn.Linear(8, 16, bias=False), torch.randn(2, 3, 8)

    def gated(x):
        return functional.silu(gate(x)) * up(x)

    with torch.no_grad():
        check(gated, x)
    assert epilogues() == ["siluacc + bias[j] * acc2"]
    torch.compiler.reset()
    check(gated, x)
    assert epilogues() == ["acc", "acc + bias[j]"]


def test_each_term_of_a_sum_of_products_adds_one_tensor():
    xs, ws = torch.randn(2, 3, 2, 4, 4)
    check(lambda skip, xs, ws: skip + xs[0] @ ws[0] + xs[1] @ ws[1] + xs[2] @ ws[2], torch.randn(2, 4, 4), xs, ws)
    assert epilogues() == ["t0 + acc"] * 3


@pytest.mark.parametrize(
    ("dtype", "formula"), [(torch.bfloat16, "acc + bias[j]"), (torch.float32, "t1 + acc + bias[j]")]
)
@torch.no_grad()
def test_a_residual_sum_is_not_rounded_where_inductor_would_not_round_it(dtype, formula):
    layer, x = nn.Linear(16, 16, dtype=dtype), 0.01 * torch.randn(8, 16, dtype=dtype)
    skip = torch.full_like(x, 1024)  # In bf16, a sum with it has no digit of the product.
    found = compiled(lambda x, skip: functional.layer_norm(skip + layer(x), [16]))(x, skip)
    torch.testing.assert_close(found, functional.layer_norm(layer(x), [16]), rtol=0, atol=0.05)
    assert epilogues() == [formula]


def test_autocasts_products_and_their_gradients_are_taken():
    model, x = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16)), torch.randn(8, 16, requires_grad=True)

    def gradients(function, casts):
        with torch.autocast("cpu", torch.bfloat16, enabled=casts):
            y = function(x) + x
        return torch.cat([g.flatten() for g in torch.autograd.grad(y.square().sum(), [x, *model.parameters()])])

    exact = gradients(model, False)
    ours, theirs = ((gradients(each, True) - exact).norm() for each in (compiled(model), model))
    assert ours < 1.2 * theirs
    assert len(problems()) == 6
    assert all(" dtype=bf16" in line for line in problems())
    assert sum("erf" in formula for formula in epilogues()) == 1


@pytest.mark.parametrize("taken", ["dgrad", "wgrad"])
def test_aten_computes_only_the_gradient_that_is_left_to_it(gpu, taken):
    gpu.wins = lambda line: taken in line
    x, w = torch.randn(2, 4, 6, 6, requires_grad=True), torch.randn(8, 4, 3, 3, requires_grad=True)

    def gradients(function):
        return torch.autograd.grad(function(x, w).square().sum(), (x, w))

    found, (_, code) = run_and_get_code(gradients, compiled(lambda x, w: functional.conv2d(x, w, stride=2)))
    torch.testing.assert_close(found, gradients(lambda x, w: functional.conv2d(x, w, stride=2)), rtol=1e-4, atol=1e-3)
    assert f"[{taken == 'wgrad'}, {taken == 'dgrad'}, False])" in code
    assert len(gpu.ran) == 1


def test_an_epilogue_stops_at_the_languages_limits():
    def program(a, vectors):
        many = deep = a @ a
        for vector in vectors:
            many = many * vector
        for _ in range(45):
            deep = deep.tanh()
        return many, deep

    check(
        lambda a, b, vectors: (program(a, vectors)[0], program(b, vectors)[1]),
        *torch.randn(2, 4, 4),
        torch.randn(12, 4),
    )
    assert [(formula.count("tanh"), formula.count("*")) for formula in epilogues()] == [(0, 8), (39, 0)]


def test_an_input_that_is_updated_in_place_is_read_before_that():
    def step(state, w):
        y = state @ w
        state.mul_(2).add_(1)
        return (y + state).relu()

    state, w = torch.randn(2, 4, 4)
    ours, theirs = state.clone(), state.clone()
    torch.testing.assert_close((compiled(step)(ours, w), ours), (step(theirs, w), theirs))
    assert problems()


@pytest.mark.parametrize("is_taken", [False, True])
def test_a_sum_with_a_product_keeps_its_factor(gpu, is_taken):
    def scaled(a, c):
        return torch.add(a @ a, c, alpha=-0.5), torch.add(c, c @ a, alpha=3)

    gpu.wins = lambda line: is_taken
    a, c = torch.randn(2, 4, 4)
    check(scaled, a, c)
    check(lambda a, c: torch.cond(a.sum() < 99, scaled, scaled, (a, c)), a.clone(), c.clone())
    assert bool(gpu.ran) == is_taken


def test_an_addend_with_a_factor_of_zero_is_not_read():
    check(lambda c, a: torch.addmm(c, a, a, beta=0).relu(), torch.full((4, 4), torch.nan), torch.randn(4, 4))
    assert epilogues() == ["reluacc"]


def test_a_product_that_loses_is_compiled_as_inductor_compiles_it(gpu):
    gpu.wins = lambda line: False
    model, x = nn.Sequential(nn.Linear(8, 8), nn.ReLU()).requires_grad_(False), torch.randn(4, 8)
    ours = check(model, x)
    _, (theirs,) = run_and_get_code(torch.compile(model, options=QUICK), x)
    assert re.sub(r"# AOT ID.*", "", ours) == re.sub(r"# AOT ID.*", "", theirs)
    assert (len(gpu.raced), gpu.ran) == (2, [])


@torch.no_grad()
def test_a_fusion_that_loses_gives_way_to_its_bare_products(gpu):
    gpu.wins = lambda line: "acc2" not in line
    gate, up = nn.Linear(8, 16, bias=False), nn.Linear(8, 16, bias=False)
    check(lambda x: functional.silu(gate(x)) * up(x), torch.randn(4, 8))
    assert epilogues() == ["acc", "acc"]
    assert [row.count for row in warptune.torch.report().rows] == [0, 2]


def test_a_compiled_convolution_follows_the_precision_as_it_changes(gpu, monkeypatch):
    function, tensors = compiled(functional.conv1d), (torch.randn(2, 4, 8), torch.randn(4, 4, 3))
    for allows in True, False, True:
        monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", allows)
        function(*tensors)
    assert ["math=tf32" in line for line in gpu.ran] == [True, False, True]


def test_a_tensor_that_arrives_misaligned_is_copied(gpu, monkeypatch):
    calls = []
    monkeypatch.setattr(rewriting.extern_kernels, "warptune", lambda *arguments, out: calls.append(arguments))
    compiled(lambda a, b: a @ b.T)(*torch.randn(2, 4, 4))
    constants, memory, out = calls[0][-3:], torch.randn(33), torch.empty(4, 4)
    a, b = memory[1:].view(2, 4, 4)
    launching.run_product(a, b.T, *constants, out=out)
    torch.testing.assert_close(out, a @ b.T)
    assert "offset" not in gpu.ran[0]


@pytest.mark.parametrize(
    ("after", "savings"),
    [
        (lambda y, skip: y, (0, False, False)),
        (lambda y, skip: y.relu(), (2, True, False)),
        (lambda y, skip: y + skip, (3, True, False)),
        (lambda y, skip: (y + skip).softmax(-1), (1, True, True)),
        (lambda y, skip: (h := y + skip, h.softmax(-1)), (2, True, True)),
        (lambda y, skip: y + skip.flip(0), (1, True, True)),
    ],
)
def test_a_race_credits_only_the_traffic_that_the_fusion_saves(monkeypatch, after, savings):
    seen = []
    monkeypatch.setattr(choosing, "times_of", lambda fusion, savings, *_: seen.append(savings) or (1.0, 2.0))
    a, b, skip = torch.randn(3, 2, 4, 4)
    compiled(lambda a, b, skip: after(a @ b, skip))(a, b, skip)
    assert seen == [(savings[0] * skip.nbytes, *savings[1:])]


def test_a_race_counts_the_gaps_in_the_tensors_that_it_allocates(monkeypatch):
    sizes, hidden = [], torch.randn(8, 1000, 4)
    monkeypatch.setattr(timing, "sets_needed", lambda size: sizes.append(size) or 1)
    compiled(lambda hidden, w: hidden[:, 0] @ w)(hidden, torch.randn(4, 4))
    assert sizes[0] > 0.8 * hidden.nbytes


def test_compiling_draws_none_of_the_programs_random_numbers():
    x, before = torch.ones(4, 4), torch.get_rng_state()
    compiled(lambda x: x @ x)(x)
    assert problems()
    assert torch.equal(torch.get_rng_state(), before)
