"""Lets transformers load quantized checkpoints into `PackedLinear` layers. Importing this registers the quantizer."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightRenaming, rename_source_key
from transformers.modeling_utils import load_state_dict
from transformers.pytorch_utils import Conv1D
from transformers.quantizers import HfQuantizer, auto
from transformers.utils.quantization_config import QuantizationConfigMixin

from .._errors import InvalidArgumentError
from .._operations.packed import Activations
from .._packed import pack
from .._packed.variants import METHODS, Variant, variant_of
from .packed_linear import PackedLinear

# A module is quantized if the name of one of its stored tensors ends so.
_MARKS = "qweight", "weight_packed", "weight_scale", "proj_scale", "_scale_inv", "scales"
# These scale activations, which keep their 16 bits here or get scales of their own.
_UNUSED = "input_scale", "input_global_scale", "input_zero_point", "output_scale", "k_scale", "v_scale"


class CheckpointConfig(QuantizationConfigMixin):
    """A checkpoint's `quantization_config`, whatever its method. Other libraries must not take it for theirs."""

    quant_method = "warptune"
    activations: Activations = None

    def __init__(self, **stated: Any) -> None:
        self.stated = stated

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(self.stated)


def _stored_tensors(model: Any, files: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The checkpoint's tensors without their values, by the model's name for their module, and then by their own."""
    renamings = [each for each in get_model_conversion_mapping(model) if isinstance(each, WeightRenaming)]
    stored = {key: tensor for file in files for key, tensor in load_state_dict(file, map_location="meta").items()}
    own, modules = model.state_dict(), dict[str, dict[str, Any]]()
    for key, tensor in stored.items():
        path, _, name = key.rpartition(".")
        weight = f"{path}.weight"
        renamed = rename_source_key(weight, renamings, [], model.base_model_prefix, own)[0]
        path = (weight if renamed not in own and weight in own else renamed).removesuffix(".weight")
        modules.setdefault(path, {})[name] = tensor
    return modules


def _is_quantized(tensors: Mapping[str, Any]) -> bool:
    """Narrow weights count even without their scales, since transformers would cast them to the model's type."""
    has_codes = any(name.endswith(("weight", "proj")) and each.element_size() == 1 for name, each in tensors.items())
    return has_codes or any(name.endswith(_MARKS) for name in tensors)


def _shape_of(path: str, module: Any, model: Any) -> tuple[int, int]:
    """The outputs and the inputs of a layer that can be packed."""
    if f"{path}.weight" in model.all_tied_weights_keys:
        raise InvalidArgumentError(f"{path} is quantized and tied to another weight; pass tie_word_embeddings=False")
    if type(module) is Conv1D:
        return module.nf, module.nx
    if type(module) is not nn.Linear and type(module).__name__ != "FalconLinear":  # Other subclasses may do more.
        raise InvalidArgumentError(f"{path} is stored quantized or scaled, and only linear layers can be packed")
    return module.out_features, module.in_features


def _unpacked_layer(tensors: Mapping[str, Any], module: Any) -> PackedLinear:
    """A layer that transformers loads the stored tensors into. It packs them later."""
    layer = PackedLinear.__new__(PackedLinear)
    nn.Module.__init__(layer)
    layer.bias = (
        nn.Parameter(torch.empty_like(tensors["bias"], dtype=module.weight.dtype)) if "bias" in tensors else None
    )
    for name in tensors.keys() - {"bias"}:
        layer.register_buffer(name, torch.empty_like(tensors[name]))
    if "weight" not in tensors:  # Some models initialize the weights of their layers unless those are so marked.
        layer.weight = torch.empty(0)
        layer.weight._is_hf_initialized = True
    layer._is_hf_initialized = True
    return layer


@auto.register_quantizer("warptune")
class Quantizer(HfQuantizer):
    requires_calibration = is_trainable = is_compileable = True

    def __init__(self, quantization_config: CheckpointConfig, **options: Any) -> None:
        super().__init__(quantization_config, **options)
        self._variant: Variant = variant_of(quantization_config.stated)
        self._shapes: dict[str, tuple[int, int]] = {}

    def is_serializable(self) -> bool:
        return False

    def validate_environment(self, *_: Any, device_map: Any = None, **__: Any) -> None:
        places = {*map(str, device_map.values())} if isinstance(device_map, dict) else set()
        if "disk" in places or ("cpu" in places and len(places) > 1):
            raise InvalidArgumentError("packed weights cannot be offloaded; give a device_map with only GPUs")

    def update_dtype(self, dtype: Any) -> Any:
        if dtype not in (torch.float16, torch.bfloat16):
            raise InvalidArgumentError(f"packed weights do not multiply {dtype}; pass dtype=torch.bfloat16 or float16")
        return dtype

    def _process_model_before_weight_loading(self, model: Any, checkpoint_files: Any = None, **_: Any) -> None:
        if not checkpoint_files:
            raise InvalidArgumentError("packed weights are loaded from files; pass a folder in place of state_dict=")
        modules = dict(model.named_modules())
        for path, tensors in _stored_tensors(model, checkpoint_files).items():
            module: Any = modules.get(path)
            if not _is_quantized(tensors) or (module is None and not _is_within(path, modules)):
                continue
            self._shapes[path] = _shape_of(path, module, model)
            for name in *self._variant.needs, *(["bias"] if module.bias is not None else []):
                if name not in tensors:
                    raise InvalidArgumentError(f"the checkpoint has no {path}.{name}, which config.json calls for")
            model.set_submodule(path, _unpacked_layer(tensors, module))

    def _process_model_after_weight_loading(self, model: Any, **_: Any) -> Any:
        for path, shape in self._shapes.items():
            layer = model.get_submodule(path)
            tensors = {name: tensor for name, tensor in layer._buffers.items() if name not in _UNUSED}
            layer._buffers.clear()
            try:
                weight = pack(self._variant.format_for(tensors), **tensors, **self._variant.options)
            except InvalidArgumentError as error:
                raise InvalidArgumentError(f"{path}: {error}") from None
            if weight.shape != shape:
                raise InvalidArgumentError(f"{path} is stored as {weight.shape}, and config.json makes it {shape}")
            can_round = " packed=e4m3 " in weight.keys and "128 scales=" in weight.keys
            layer._hold(weight, layer.bias, self.quantization_config.activations if can_round else None)
        return model


def _is_within(path: str, modules: Mapping[str, Any]) -> bool:
    """Whether a module that the model lacks stands for a part of one that it has, as an expert does.

    Otherwise the model does not use it, as with a head that it does not have or a block for speculation.
    """
    while path not in modules:
        path = path.rpartition(".")[0]
    return bool(path) and any(True for _ in modules[path].parameters(recurse=False))


def take_over(activations: Activations) -> None:
    CheckpointConfig.activations = activations
    auto.AUTO_QUANTIZATION_CONFIG_MAPPING |= dict.fromkeys(METHODS, CheckpointConfig)
