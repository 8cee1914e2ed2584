"""Tells from a model's `quantization_config` how to pack its layers, or why they cannot be."""

from collections.abc import Collection
from typing import Any, NamedTuple, NoReturn

from .._errors import InvalidArgumentError

METHODS = "gptq", "awq", "compressed-tensors", "fp8", "fbgemm_fp8", "modelopt", "mxfp4"
_COMPRESSED_FORMATS = "pack", "float", "int", "naive", "nvfp4-pack", "mxfp4-pack", "mxfp8"


class Variant(NamedTuple):
    format: str
    options: dict[str, Any]  # More arguments for `pack`.
    needs: tuple[str, ...] = ()  # Tensors that `pack` can do without, and that this variant cannot.

    def format_for(self, tensors: Collection[str]) -> str:
        """Model Optimizer may mix its two formats."""
        return "nvfp4" if self.format == "fp8" and "weight_scale_2" in tensors else self.format


def _refuse(config: dict[str, Any], key: str, value: Any, supported: str) -> NoReturn:
    raise InvalidArgumentError(
        f"cannot pack this {config['quant_method']} checkpoint: its {key} is {value!r}, and only {supported} supported"
    )


def _choice(config: dict[str, Any], key: str, *allowed: Any) -> Any:
    """The first choice is the default."""
    value = allowed[0] if config.get(key) is None else config[key]
    value = value.lower() if isinstance(value, str) else value
    if value not in allowed:
        _refuse(config, key, value, " and ".join(map(repr, allowed)) + (" are" if allowed[1:] else " is"))
    return value


def _compressed_tensors(config: dict[str, Any]) -> Variant:
    groups = (config.get("config_groups") or {}).values()
    for section in config, *groups:
        _choice(
            config | {"format": section.get("format")},
            "format",
            *(f"{n}-quantized" for n in _COMPRESSED_FORMATS),
            "mixed-precision",
        )
    if config.get("transform_config"):
        _refuse(config, "transform_config", "set", "weights that need no rotation are")
    _choice(
        config | {"sparsity format": (config.get("sparsity_config") or {}).get("format")}, "sparsity format", "dense"
    )
    weights = [group.get("weights") or {} for group in groups]
    for each in weights:
        _choice(config | {"num_bits": each.get("num_bits")}, "num_bits", 4, 8)
    options = {}
    for key, option in ("group_size", "group_size"), ("block_structure", "weight_block_size"):
        if weights and all(each.get(key) == weights[0].get(key) for each in weights):
            options[option] = weights[0].get(key)
    needs = {
        "weight_zero_point": [each.get("symmetric") is False and each.get("type") != "float" for each in weights],
        "weight_g_idx": [each.get("actorder") in ("group", True) for each in weights],
    }
    return Variant("compressed-tensors", options, tuple(name for name, by in needs.items() if by and all(by)))


def variant_of(config: dict[str, Any]) -> Variant:
    method = config["quant_method"]
    # `dynamic` gives some layers other settings, which then follow from their shapes.
    groups = {} if config.get("dynamic") else {"group_size": config.get("group_size")}
    if method == "gptq":
        _choice(config, "bits", 4, 8)
        _choice(config, "is_marlin_format", False)
        _choice(config, "rotation", None)
        format = _choice(
            config, "checkpoint_format" if config.get("checkpoint_format") else "format", "gptq", "gptq_v2"
        )
        is_reordered = config.get("desc_act") and not config.get("static_groups") and config.get("group_size") != -1
        return Variant(format, groups, ("g_idx",) if is_reordered else ())
    if method == "awq":
        _choice(config, "bits", 4)
        _choice(config, "version" if config.get("version") else "format", "gemm")
        return Variant("awq", groups)
    if method == "compressed-tensors":
        return _compressed_tensors(config)
    if method == "mxfp4":
        return Variant("mxfp4", {})
    if method == "modelopt":
        _choice(config, "quant_algo", "fp8", "nvfp4", "fp8_per_channel_per_token", "mixed_precision")
    return Variant("fp8", {"weight_block_size": config.get("weight_block_size")})
