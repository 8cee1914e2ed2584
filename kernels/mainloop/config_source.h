// Passes a config struct from the host to device code, as the source of a designated initializer.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <type_traits>

namespace warptune::kernels {

/// "Type{.a = 1, .b = true}" for the names "a, b" and the values 1 and true.
template <class... Fields>
std::string designated_initializer(std::string_view type, std::string_view names, Fields... values) {
  std::string text = fmt::format("{}{{", type);
  const auto add = [&](auto value) {
    const std::string_view name = names.substr(0, names.find(", "));
    names.remove_prefix(std::min(name.size() + 2, names.size()));
    if constexpr (std::is_enum_v<decltype(value)>) {
      text += fmt::format("\n      .{1} = decltype({0}::{1})({2}),", type, name, static_cast<int>(value));
    } else {
      text += fmt::format("\n      .{} = {},", name, value);
    }
  };
  (add(values), ...);
  return text + "}";
}

/// The source of a copy of `config`, whose fields must all be named, in order. The host's compiler rejects a list that
/// lacks a field, and NVRTC rejects a list in another order.
#define WARPTUNE_CONFIG_SOURCE(Type, config, ...)                    \
  [](const gpu::Type& whole) {                                       \
    const auto& [__VA_ARGS__] = whole;                               \
    return designated_initializer(#Type, #__VA_ARGS__, __VA_ARGS__); \
  }(config)

}  // namespace warptune::kernels
