"""Stock models with random weights and their real widths, for models.py."""

import importlib
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn


@dataclass(frozen=True)
class Scenario:
    """A model, the shapes of its inputs, and how it is run."""

    kind: str  # The class or function that makes it, of transformers unless it is prefixed.
    config: dict[str, Any]
    inputs: dict[str, tuple[int, ...]]
    dtype: torch.dtype = torch.bfloat16
    trains: bool = False
    autocast: bool = False
    channels_last: bool = False
    is_dynamic: bool = False  # It is compiled once for every length of its tokens, on a length that is not timed.
    options: dict[str, Any] = field(default_factory=dict)  # Of each call.

    @property
    def package(self) -> str:
        return self.kind.rpartition(".")[0] or "transformers"


LLAMA_8B = {"hidden_size": 4096, "intermediate_size": 14336, "num_key_value_heads": 8, "vocab_size": 128256}
LLAMA = LLAMA_8B | {"num_hidden_layers": 4, "use_cache": False}
QWEN3_30B = {"num_hidden_layers": 4, "head_dim": 128, "norm_topk_prob": True, "use_cache": False}
BERT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
# transformers' own pools over a window of 1280x1280, for which Inductor's loop takes longer than all the layers.
EFFICIENTNET_B0 = {"model_name": "efficientnet_b0"}
SMALL_UNET = {
    "block_out_channels": (320, 640, 1280),
    "down_block_types": ("CrossAttnDownBlock2D",) * 3,
    "up_block_types": ("CrossAttnUpBlock2D",) * 3,
    "layers_per_block": 1,
    "mid_block_type": None,
    "cross_attention_dim": 768,
}
SENTENCES, IMAGES = {"input_ids": (64, 128)}, {"pixel_values": (64, 3, 224, 224)}
LATENTS = {"sample": (2, 4, 64, 64), "timestep": (2,), "encoder_hidden_states": (2, 77, 768)}
SPEECH = {"input_features": (8, 80, 3000), "decoder_input_ids": (8, 64)}
SCENARIOS = {
    "llama_1_token": Scenario("LlamaForCausalLM", LLAMA, {"input_ids": (1, 1)}),
    "llama_32_tokens": Scenario("LlamaForCausalLM", LLAMA, {"input_ids": (32, 1)}),
    "llama_prefill": Scenario("LlamaForCausalLM", LLAMA, {"input_ids": (1, 2048)}),
    "llama_last_token": Scenario("LlamaForCausalLM", LLAMA, {"input_ids": (1, 2048)}, options={"logits_to_keep": 1}),
    "llama_any_length": Scenario("LlamaModel", LLAMA, {"input_ids": (1, 411)}, is_dynamic=True),
    "qwen3_moe_prefill": Scenario("Qwen3MoeModel", QWEN3_30B, {"input_ids": (1, 2048)}),
    "gpt2": Scenario("GPT2LMHeadModel", {"use_cache": False}, {"input_ids": (8, 1024)}),
    "bert": Scenario("BertModel", BERT, SENTENCES),
    "bert_training": Scenario("BertModel", BERT | {"num_hidden_layers": 4}, SENTENCES, trains=True),
    "bert_autocast": Scenario("BertModel", BERT | {"num_hidden_layers": 4}, SENTENCES, torch.float32, True, True),
    "resnet50_f32": Scenario("ResNetForImageClassification", {}, IMAGES, torch.float32),
    "resnet50_f16": Scenario("ResNetForImageClassification", {}, IMAGES, torch.float16, channels_last=True),
    "convnext": Scenario("ConvNextForImageClassification", {"layer_scale_init_value": 0.5}, IMAGES, channels_last=True),
    "efficientnet": Scenario("timm.create_model", EFFICIENTNET_B0, {"x": (64, 3, 224, 224)}, channels_last=True),
    "vit": Scenario("ViTModel", {}, IMAGES),
    "whisper": Scenario("WhisperModel", {"use_cache": False}, SPEECH),
    "unet": Scenario("diffusers.UNet2DConditionModel", SMALL_UNET, LATENTS, torch.float16),
}


def _calibrate_norms(model: nn.Module, inputs: dict[str, torch.Tensor]) -> None:
    """Gives batch norms the statistics of these inputs, without which a deep model's values would vanish."""
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    for norm in norms:
        norm.reset_parameters()
        norm.train().momentum = 1.0
    if norms:
        with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, benchmark=False):
            model(**inputs)
    model.eval()


def built(scenario: Scenario, device: str) -> tuple[nn.Module, dict[str, torch.Tensor]]:
    kind = getattr(importlib.import_module(scenario.package), scenario.kind.rpartition(".")[2])
    with torch.device(device):
        model = kind(kind.config_class(**scenario.config)) if hasattr(kind, "config_class") else kind(**scenario.config)
        model = model.to(scenario.dtype).eval()
        inputs = {
            name: torch.randint(model.config.vocab_size, shape)
            if name.endswith("ids")
            else torch.randn(shape).to(scenario.dtype)
            for name, shape in scenario.inputs.items()
        }
    if scenario.channels_last:
        model = model.to(memory_format=torch.channels_last)
        inputs = {name: tensor.contiguous(memory_format=torch.channels_last) for name, tensor in inputs.items()}
    _calibrate_norms(model, inputs)
    return model, inputs


def step(scenario: Scenario, model: nn.Module, inputs: dict[str, torch.Tensor], casts: bool) -> list[torch.Tensor]:
    """The model's output or, in training, the gradients of its matrices."""
    device = next(iter(inputs.values())).device.type
    with torch.set_grad_enabled(scenario.trains), torch.autocast(device, torch.bfloat16, enabled=casts):
        output = model(**inputs, **scenario.options)
        output = output if isinstance(output, torch.Tensor) else output[0]
        if not scenario.trains:
            return [output]
        loss = output.float().sin().mean()
    found = torch.autograd.grad(loss, [*model.parameters()], materialize_grads=True)
    return [each for each in found if each.dim() > 1]
