"""`grouped_linear` and `moe` on the simulated GPU: alone, in transformers, under the backend and in a capture."""

import json
import sys

import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
transformers = pytest.importorskip("transformers", reason="transformers is not installed")

import expert_cases as cases  # noqa: E402
from client_harness import run  # noqa: E402
from quantized_cases import CONFIGS, error_of, load  # noqa: E402
from simulated_backend import SimulatedBackend, compiled, problems  # noqa: E402
from simulated_gpu import parsed  # noqa: E402


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    torch.manual_seed(0)
    return SimulatedBackend(monkeypatch)


def kinds(lines):
    return {line.split()[0] for line in lines}


@pytest.mark.parametrize("format", [None, "awq", "nvfp4"])
@pytest.mark.parametrize("epilogue", [False, True])
def test_grouped_linear_and_its_gradients(format, epilogue):
    cases.check_grouped_linear("cpu", format, epilogue)


@pytest.mark.parametrize("options", cases.LAYERS, ids=str)
def test_a_layer_is_one_launch_on_hostile_routes(gpu, options):
    cases.check_moe("cpu", **options)
    assert [line.split()[:2] for line in gpu.ran] == [["moe", "tokens=1"], ["moe", "tokens=37"]]


@pytest.mark.parametrize("options", [{"inner": 24}, {"interleaved": True, "has_biases": True}], ids=str)
def test_packed_weights_whose_halves_are_not_whole_strips_run_in_steps(gpu, options):
    cases.check_moe("cpu", "fp8", **options)
    assert kinds(gpu.ran) == {"grouped", "elementwise"}


@pytest.mark.parametrize("has_biases", [False, True])
def test_a_layers_gradients_are_pytorchs(has_biases):
    cases.check_moe_gradients("cpu", has_biases)


def test_the_backend_tunes_a_layer_that_trains(gpu):
    cases.check_moe_gradients("cpu", False, compiled(warptune.moe))
    assert sorted("along=k" in line for line in problems() if line.startswith("grouped")) == [False] * 4 + [True] * 2
    assert {line for line in gpu.ran if line.startswith("grouped")} <= gpu.tuned


def test_the_routers_weights_may_have_the_type_of_x():
    x, gate_up, down = torch.randn(4, 16).half(), torch.randn(3, 16, 16).half(), torch.randn(3, 16, 8).half()
    routes, weights = torch.randint(3, (4, 2)), torch.rand(4, 2).half()
    assert warptune.moe(x, gate_up, down, routes, weights).equal(
        warptune.moe(x, gate_up, down, routes, weights.float())
    )


@pytest.mark.parametrize("trains", [False, True])
def test_arguments_that_do_not_fit_are_named(trains):
    x, gate_up, down = torch.ones(4, 16).half(), torch.ones(3, 16, 16).half(), torch.ones(3, 16, 8).half()
    x.requires_grad_(trains)
    routes, weights, ends = torch.zeros(4, 2, dtype=torch.int64), torch.ones(4, 2), torch.tensor([1, 2, 4])
    for message, call in {
        "they must agree": lambda: warptune.moe(x, gate_up, down.mT, routes, weights),
        "must be \\(tokens, top\\)": lambda: warptune.moe(x, gate_up, down, routes[:3], weights[:3]),
        "f16 or bf16": lambda: warptune.moe(x.float(), gate_up.float(), down.float(), routes, weights),
        "i32 or i64": lambda: warptune.moe(x, gate_up, down, weights, weights),
        "only gate and up": lambda: warptune.moe(x, gate_up, down, routes, weights, "gate * up * x"),
        "experts, outputs, inputs": lambda: warptune.moe(x, gate_up[0], down, routes, weights),
        "a tuple of two": lambda: warptune.moe(x, [gate_up[:, :8]] * 2, down, routes, weights),
        "gate_up has the shape": lambda: warptune.moe(x, (gate_up[:, :8], gate_up[:, :1]), down, routes, weights),
        "down_bias has shape": lambda: warptune.moe(x, gate_up, down, routes, weights, down_bias=x[0]),
        "text of an expression": lambda: warptune.moe(x, gate_up, down, routes, weights, torch.relu),
        "f16, bf16 or f32": lambda: warptune.moe(x, gate_up, down, routes, routes),
        "warptune.pack": lambda: warptune.moe(x, gate_up, down, routes, weights, activations="e4m3"),
        "ends has shape": lambda: warptune.grouped_linear(x, gate_up, ends[:2]),
        "bias has shape": lambda: warptune.grouped_linear(x, gate_up, ends, x[0]),
    }.items():
        with pytest.raises(warptune.InvalidArgumentError, match=message):
            call()


@pytest.mark.parametrize(("kind", "runs"), [("qwen3_moe", "moe"), ("mixtral", "moe"), ("gpt_oss", "grouped")])
@torch.no_grad()
def test_transformers_runs_its_experts_as_config_json_lists_them(gpu, kind, runs, monkeypatch):
    model, ids = cases.small_model(kind), torch.randint(96, (2, 7))
    assert error_of(cases.on_warptune(model, "cpu")(ids).logits, model(ids).logits) < 0.03
    config = json.dumps(model.config.to_dict() | {"dtype": "bfloat16"})
    monkeypatch.setenv("WARPTUNE_PYTHON", sys.executable)
    listed = run("problems", "-f", "-", "--tokens", 14, stdin=config).stdout
    ran = {line for line in gpu.ran if line.startswith(runs)}
    assert ran
    assert ran == {parsed(line)["problem"] for line in listed.splitlines() if not line.startswith("gemm")}


@pytest.mark.parametrize(
    ("kind", "format"),
    [
        *(("qwen3_moe", each) for each in ("awq", "fp8", "nvfp4")),
        ("mixtral", "compressed-tensors"),
        ("gpt_oss", "mxfp4"),
    ],
)
@torch.no_grad()
def test_a_checkpoint_with_quantized_experts_gives_the_logits_of_its_unpacked_weights(gpu, kind, format, tmp_path):
    plain, ids = cases.save_with_quantized_experts(cases.small_model(kind), format, tmp_path), torch.randint(96, (2, 7))
    model, outcome = load(tmp_path, dtype=torch.float16, output_loading_info=True)
    assert not any(outcome.values())
    assert error_of(model(ids).logits, plain(ids).logits) < 0.005
    assert kinds(gpu.ran) == {"moe"}


@pytest.mark.parametrize("format", ["fp8", "awq"])
@torch.no_grad()
def test_a_model_without_its_head_gets_its_quantized_experts(format, tmp_path):
    plain, ids = (
        cases.save_with_quantized_experts(cases.small_model("qwen3_moe"), format, tmp_path),
        torch.arange(7)[None],
    )
    warptune.torch.pack_on_load()
    model, outcome = transformers.AutoModel.from_pretrained(tmp_path, dtype=torch.float16, output_loading_info=True)
    assert (outcome["missing_keys"], outcome["unexpected_keys"]) == (set(), {"lm_head.weight"})
    assert error_of(model(ids)[0], plain.model(ids)[0]) < 0.005


def test_experts_with_reordered_inputs_are_refused(tmp_path):
    assert CONFIGS["gptq"]["desc_act"]
    cases.save_with_quantized_experts(cases.small_model("qwen3_moe"), "gptq", tmp_path)
    with pytest.raises(warptune.InvalidArgumentError, match="desc_act"):
        load(tmp_path, dtype=torch.float16)


@pytest.mark.parametrize(
    ("kind", "implementation", "wins", "runs"),
    [
        ("qwen3_moe", "warptune", "grouped", "moe"),
        ("mixtral", "warptune", "grouped", "moe"),
        ("qwen3_moe", "grouped_mm", "moe", "moe"),
        ("mixtral", "grouped_mm", "moe", "moe"),
        ("qwen3_moe", "grouped_mm", "grouped m=42 n=512", "grouped"),
    ],
)
@torch.no_grad()
def test_the_backend_takes_a_models_experts(gpu, kind, implementation, wins, runs):
    model, ids = cases.small_model(kind), torch.randint(96, (2, 7))
    fast = cases.on_warptune(model, "cpu")
    fast.set_experts_implementation(implementation)
    gpu.wins = lambda line: line.startswith(wins)
    assert error_of(compiled(fast)(ids, use_cache=False).logits, model(ids).logits) < 0.03
    assert [parsed(line)["problem"] for line in problems()] == gpu.ran
    assert kinds(gpu.ran) == {runs}
    assert len(gpu.ran) == 2


def sorted_layer(x, gate_up, down, routes, weights, twist):
    """A layer as transformers writes it. Each `twist` makes it compute something else, or keep an intermediate."""
    experts, top = len(down), routes.size(1)
    numbers, order = routes.flatten().sort(descending=True) if twist == "descending" else torch.sort(routes.flatten())
    counts = torch.histc(numbers.float(), experts, 0, experts - 1)
    ends = torch.cumsum(counts.flip(0) if twist == "ends" else counts, 0, dtype=torch.int32)
    is_absent = (numbers >= experts - (twist == "mask")).unsqueeze(-1)
    rows = x[order % len(x) if twist == "tokens" else order // top].masked_fill(is_absent, 0)
    both = torch.nn.functional.grouped_mm(rows, gate_up.mT, offs=ends).masked_fill(is_absent, 0)
    gate, up = both.chunk(2, -1)
    activated = gate.clamp(max=0.5) * (up + (x[0, : up.size(1)] if twist == "tensor" else 1))
    results = torch.nn.functional.grouped_mm(activated, down.mT, offs=ends).masked_fill(is_absent, int(twist == "fill"))
    places = torch.arange(len(order))
    inverse = torch.empty_like(order)
    inverse[order] = places
    weighted = results * weights.flatten()[inverse if twist == "weights" else order].unsqueeze(-1)
    y = weighted[order if twist == "inverse" else inverse].view(len(x), top, -1).sum(1).to(x.dtype)
    return y + both.sum() if twist == "kept" else y


@pytest.mark.parametrize(
    "twist", [None, "descending", "ends", "mask", "tokens", "tensor", "fill", "weights", "inverse", "kept"]
)
@torch.no_grad()
def test_the_backend_takes_a_whole_layer_only_if_it_is_one(gpu, twist):
    shapes = (9, 32), (4, 32, 32), (4, 32, 16)
    x, gate_up, down = ((torch.randn(shape) / (1 if len(shape) == 2 else 5)).bfloat16() for shape in shapes)
    # Expert 4 is absent. Sorted first, its mask would miss the last rows, which grouped_mm leaves unwritten.
    routes = torch.randint(4 if twist == "descending" else 5, (9, 2))
    arguments = x, gate_up, down, routes, torch.rand(9, 2), twist
    gpu.wins = lambda line: line.startswith("moe")
    assert error_of(compiled(sorted_layer)(*arguments), sorted_layer(*arguments).float()) < 0.02
    assert kinds(gpu.ran) == (set() if twist else {"moe"})


def test_capture_lists_grouped_products_with_their_gradients(tmp_path):
    program = """if True:
        import torch
        x, w = (torch.ones(*shape, dtype=torch.bfloat16, requires_grad=True) for shape in [(40, 16), (3, 32, 16)])
        y = torch.nn.functional.grouped_mm(x, w.mT, offs=torch.tensor([8, 16, 40], dtype=torch.int32))
        y.backward(torch.ones_like(y))"""
    run("capture", "-o", tmp_path / "shapes.txt", "--", sys.executable, "-c", program)
    assert set(run("problems", "-f", tmp_path / "shapes.txt").stdout.splitlines()) == {
        "grouped m=40 n=32 k=16 experts=3 dtype=bf16 b=col count=1",
        "grouped m=40 n=16 k=32 experts=3 dtype=bf16 count=1",
        "grouped m=32 n=16 k=40 experts=3 along=k dtype=bf16 a=col count=1",
    }
