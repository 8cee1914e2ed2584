"""Grouped products and layers of experts on a real GPU, against PyTorch in f32."""

import pytest

import warptune

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
pytest.importorskip("transformers", reason="transformers is not installed")
pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
    pytest.mark.usefixtures("fresh_start"),
]

import expert_cases as cases  # noqa: E402
from quantized_cases import error_of, load  # noqa: E402


@pytest.mark.parametrize("format", [None, "awq", "nvfp4"])
def test_grouped_linear_and_its_gradients(format):
    for epilogue in False, True:
        cases.check_grouped_linear("cuda", format, epilogue)


@pytest.mark.parametrize("options", cases.LAYERS, ids=str)
def test_a_layer_on_hostile_routes(options):
    cases.check_moe("cuda", **options)


@pytest.mark.parametrize("has_biases", [False, True])
def test_a_layers_gradients_are_pytorchs(has_biases):
    cases.check_moe_gradients("cuda", has_biases)


def test_a_graph_stays_right_when_the_routes_change():
    (gate_up, _), (down, _) = (
        cases.expert_weights(None, 6, *shape, "cuda", torch.bfloat16) for shape in [(256, 256), (256, 128)]
    )
    x, weights = torch.randn(300, 256, device="cuda").bfloat16(), torch.rand(300, 3, device="cuda")
    routes, graph = torch.randint(6, (300, 3), device="cuda"), torch.cuda.CUDAGraph()
    warptune.moe(x, gate_up, down, routes, weights)
    with torch.cuda.graph(graph):
        y = warptune.moe(x, gate_up, down, routes, weights)
    for other in cases.hostile_routes(300, "cuda"), torch.full_like(routes, 5):
        routes.copy_(other)
        graph.replay()
        assert error_of(y, cases.plain_moe(x, gate_up, down, routes, weights, "silu(gate) * up")) < 0.008
        assert y.equal(warptune.moe(x, gate_up, down, routes, weights))


@pytest.mark.parametrize("kind", cases.MODELS)
@torch.no_grad()
def test_transformers_runs_its_experts(kind):
    model, ids = cases.small_model(kind), torch.randint(96, (2, 7))
    assert error_of(cases.on_warptune(model, "cuda")(ids.cuda()).logits.cpu(), model(ids).logits) < 0.03


@pytest.mark.parametrize(("kind", "format"), [("qwen3_moe", "awq"), ("qwen3_moe", "fp8"), ("gpt_oss", "mxfp4")])
@torch.no_grad()
def test_a_checkpoint_with_quantized_experts_gives_the_logits_of_its_unpacked_weights(kind, format, tmp_path):
    plain, ids = cases.save_with_quantized_experts(cases.small_model(kind), format, tmp_path), torch.randint(96, (2, 7))
    model = load(tmp_path, dtype=torch.float16, device_map="cuda")
    assert error_of(model(ids.cuda()).logits.cpu(), plain(ids).logits) < 0.005


@pytest.mark.parametrize("implementation", ["warptune", "grouped_mm"])
@torch.no_grad()
def test_the_backend_runs_a_models_experts(implementation):
    model, ids = cases.small_model("qwen3_moe"), torch.randint(96, (2, 7))
    fast = cases.on_warptune(model, "cuda")
    fast.set_experts_implementation(implementation)
    fast = torch.compile(fast, backend="warptune", fullgraph=True, options={"budget": 30})
    assert error_of(fast(ids.cuda(), use_cache=False).logits.cpu(), model(ids).logits) < 0.03
    assert any(row.warptune_us or row.kernel for row in warptune.torch.report().rows if "experts=" in row.problem)
