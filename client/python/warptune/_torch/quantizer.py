"""Lets transformers load quantized checkpoints into packed layers. Importing this registers the quantizer."""

import copy
import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightConverter, WeightRenaming, rename_source_key
from transformers.modeling_utils import load_state_dict
from transformers.pytorch_utils import Conv1D
from transformers.quantizers import HfQuantizer, auto
from transformers.utils.quantization_config import QuantizationConfigMixin

from .._errors import InvalidArgumentError
from .._operations.packed import Activations
from .._packed import pack
from .._packed.variants import METHODS, Variant, variant_of
from .._packed.weight import PackedWeight
from .gates import gate_of
from .packed_experts import PackedExperts, stored_projections
from .packed_linear import PackedLinear

# A module is quantized if the name of one of its stored tensors ends so.
_MARKS = "qweight", "weight_packed", "weight_scale", "proj_scale", "_scale_inv", "scales"
# These scale activations, which keep their 16 bits here or get scales of their own.
_UNUSED = (
    "input_scale",
    "input_global_scale",
    "input_zero_point",
    "activation_scale",
    "output_scale",
    "k_scale",
    "v_scale",
)


class CheckpointConfig(QuantizationConfigMixin):
    """A checkpoint's `quantization_config`, whatever its method. Other libraries must not take it for theirs."""

    quant_method = "warptune"
    activations: Activations = None

    def __init__(self, **stated: Any) -> None:
        self.stated = stated

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(self.stated)


class _Checkpoint:
    """Its `stored` tensors have no values. They go by the model's name for their module, and then by their own.

    transformers would split, merge or rearrange the weights of the `converted` modules into some of the model's.
    """

    def __init__(self, model: Any, files: Sequence[str]) -> None:
        mapping, prefix = get_model_conversion_mapping(model), model.base_model_prefix
        renamings = [each for each in mapping if isinstance(each, WeightRenaming)]
        converters = [each for each in mapping if isinstance(each, WeightConverter)]
        own, modules = model.state_dict(), dict(model.named_modules())
        self.converted: set[str] = set()
        self.stored: dict[str, dict[str, Any]] = {}
        self._places: dict[tuple[str, str], tuple[str, str]] = {}
        self._load = functools.lru_cache(maxsize=2)(load_state_dict)  # A layer may lie in two files.
        for file in files:
            for key, tensor in load_state_dict(file, map_location="meta").items():
                path, _, name = key.rpartition(".")
                weight = f"{path}.weight"
                renamed = rename_source_key(weight, renamings, [], prefix, own)[0]
                path = (weight if renamed not in own and weight in own else renamed).removesuffix(".weight")
                path = _within(path, prefix, modules)
                for source in {weight, key}:
                    target, pattern = rename_source_key(source, renamings, converters, prefix, own)
                    if pattern is not None and target in own:
                        self.converted.add(path)
                self.stored.setdefault(path, {})[name] = tensor
                self._places[path, name] = file, key

    def read(self, device: Any, path: str, name: str) -> Any:
        file, key = self._places[path, name]
        return self._load(file)[key].to(device)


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
        self._experts: dict[str, Any] = {}  # The plain modules, which are on the meta device.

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
        self._checkpoint = _Checkpoint(model, checkpoint_files)
        modules = dict(model.named_modules())
        for path, tensors in self._checkpoint.stored.items():
            module: Any = modules.get(path)
            owner = _owner_of(path, modules)
            is_converted = path in self._checkpoint.converted
            if not _is_quantized(tensors) or (module is None and not is_converted and not _has_weights(owner, modules)):
                continue
            if hasattr(modules[owner], "has_gate"):
                if owner not in self._experts:
                    self._set_experts_aside(model, owner)
                continue
            if is_converted:
                raise InvalidArgumentError(
                    f"{path} is stored quantized, and cannot be packed because transformers splits, merges or "
                    "rearranges it on loading"
                )
            self._shapes[path] = _shape_of(path, module, model)
            for name in *self._variant.needs, *(["bias"] if module.bias is not None else []):
                if name not in tensors:
                    raise InvalidArgumentError(f"the checkpoint has no {path}.{name}, which config.json calls for")
            model.set_submodule(path, _unpacked_layer(tensors, module))
        self._types = {name: parameter.dtype for name, parameter in model.named_parameters()}

    def _set_experts_aside(self, model: Any, path: str) -> None:
        """transformers would merge their tensors as plain weights, so they are read later."""
        plain = self._experts[path] = model.get_submodule(path)
        if (gate := gate_of(plain)) is None:
            raise InvalidArgumentError(f"{path} is stored quantized, and has no gate that an expression states")
        within = [each for module, each in self._checkpoint.stored.items() if f"{module}.".startswith(f"{path}.")]
        size = sum(tensor.nbytes for tensors in within for tensor in tensors.values())
        model.set_submodule(path, PackedExperts(plain, gate, size))
        ignored = model._keys_to_ignore_on_load_unexpected or ()
        prefix = f"{model.base_model_prefix}."
        pattern = f"^({re.escape(prefix)})?{re.escape(path.removeprefix(prefix))}[.]"
        model._keys_to_ignore_on_load_unexpected = {*ignored, pattern}

    def _packed(self, path: str, tensors: Mapping[str, Any], shape: tuple[int, ...]) -> PackedWeight:
        tensors = {name: tensor for name, tensor in tensors.items() if name not in _UNUSED}
        try:
            weight = pack(self._variant.format_for(tensors), **tensors, **self._variant.options)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"{path}: {error}") from None
        if weight.shape != shape:
            raise InvalidArgumentError(f"{path} is stored as {weight.shape}, and config.json makes it {shape}")
        return weight

    def _activations_for(self, *weights: PackedWeight) -> Activations:
        can_round = all(" packed=e4m3 " in each.keys and "128 scales=" in each.keys for each in weights)
        wanted: Activations = self.quantization_config.activations
        return wanted if can_round else None

    def _pack_experts(self, path: str, layer: PackedExperts, plain: Any) -> None:
        read = functools.partial(self._checkpoint.read, layer._buffers.pop("room").device)
        count, hidden, inner = (plain.down_proj.mT if plain.is_transposed else plain.down_proj).shape
        shapes = (count, inner, hidden), (count, inner, hidden), (count, hidden, inner)
        weights = []
        for gather, shape in zip(
            stored_projections(path, count, layer.is_interleaved, self._checkpoint.stored), shapes, strict=True
        ):
            tensors = gather(read)
            if missing := [name for name in self._variant.needs if name not in tensors]:
                raise InvalidArgumentError(f"the experts of {path} have no {missing[0]}, which config.json calls for")
            weights.append(self._packed(path, tensors, shape))
            if weights[-1].order is not None:
                raise InvalidArgumentError(
                    f"{path} has experts with reordered inputs (desc_act), which cannot be packed"
                )
        layer.hold(weights, self._activations_for(*weights))

    def _process_model_after_weight_loading(self, model: Any, **_: Any) -> Any:
        for path, shape in self._shapes.items():
            layer = model.get_submodule(path)
            weight = self._packed(path, layer._buffers, shape)
            layer._buffers.clear()
            layer._hold(weight, layer.bias, self._activations_for(weight))
        for path, plain in self._experts.items():
            self._pack_experts(path, model.get_submodule(path), plain)
        # transformers leaves a tensor that it renames in its stored type, as it does Mixtral's routers.
        stay_wide = model._get_dtype_plan(model.config.dtype)
        for name, parameter in model.named_parameters():
            if name in self._types and not any(pattern in name for pattern in stay_wide):
                parameter.data = parameter.data.to(self._types[name])
        del self._checkpoint
        self._experts.clear()
        return model


def _owner_of(path: str, modules: Mapping[str, Any]) -> str:
    """The innermost of the model's modules that the path lies in."""
    while path not in modules:
        path = path.rpartition(".")[0]
    return path


def _within(path: str, prefix: str, modules: Mapping[str, Any]) -> str:
    """A model with a head has its body under `prefix`, and may be loaded from one without, or the other way round."""

    def parts_outside(each: str) -> int:
        owner = _owner_of(each, modules)
        return each.count(".") - (owner.count(".") if owner else -1)

    return min(path, path.removeprefix(f"{prefix}."), f"{prefix}.{path}", key=parts_outside)


def _has_weights(owner: str, modules: Mapping[str, Any]) -> bool:
    """If so, a stored module inside it stands for a part of it, as an expert does.

    Otherwise the model does not use that, as with a head that it does not have or a block for speculation.
    """
    return bool(owner) and any(True for _ in modules[owner].parameters(recurse=False))


def take_over(activations: Activations) -> None:
    CheckpointConfig.activations = activations
    auto.AUTO_QUANTIZATION_CONFIG_MAPPING |= dict.fromkeys(METHODS, CheckpointConfig)
