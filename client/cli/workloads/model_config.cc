// A Hugging Face config.json: the model's linear layers at each token count.
#include <algorithm>
#include <map>
#include <utility>

#include <absl/strings/str_replace.h>
#include "client/cli/workloads/blas.h"
#include "client/cli/workloads/quantization.h"
#include "client/cli/workloads/readers.h"
#include "client/cli/workloads/text.h"
#include "client/cli/workloads/transformer.h"
#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/problem/dtype.h"
#include "core/problem/sweep.h"
#include "core/problem/words.h"

namespace warptune::workloads {
namespace {

constexpr int kDeepestConfig = 64;

/// The settings that all parts of a model share.
struct Model {
  std::vector<int64_t> tokens;
  int64_t tp = 1;
  std::string dtype;
  std::optional<Quantization> quantization = {};
  size_t quantization_line = 0;
};

/// The line on which a key first stands, or 0.
size_t line_of_key(std::string_view text, std::string_view key) {
  const size_t at = text.find(fmt::format("\"{}\"", key));
  return at == std::string_view::npos ? 0 : split_lines(text.substr(0, at + 1)).size();
}

/// Removes the fence of a block that was copied from Markdown. The lines keep their numbers.
std::string_view unfenced(std::string_view text) {
  if (!text.starts_with("```")) return text;
  text.remove_prefix(std::min(text.find_first_of("\r\n"), text.size()));
  return text.substr(0, text.rfind("```"));
}

nlohmann::json parse_config(std::string_view text, const Collector& out) {
  const auto limit_depth = [&](int depth, nlohmann::json::parse_event_t, const nlohmann::json&) {
    if (depth > kDeepestConfig) out.refuse(0, "this JSON is nested too deeply for a config.json");
    return true;
  };
  // Python writes numbers that JSON lacks, and no size is one of them. The padding keeps the columns in messages.
  const std::string strict = absl::StrReplaceAll(
      {text.data(), text.size()}, {{"-Infinity", "0.0      "}, {"Infinity", "0.0     "}, {"NaN", "0.0"}});
  try {
    return nlohmann::json::parse(strict, limit_depth, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view reason = error.what();
    out.refuse(0, fmt::format("this is not valid JSON: {}", reason.substr(reason.find("] ") + 2)));
  }
}

/// Empty if the expression language has no such function.
std::string activation_function(const std::string& name, Collector& out) {
  const std::optional<std::string> function = function_of_activation(name);
  if (!function) out.note(fmt::format("the activation '{}' is left out of the up layer's epilogue", name));
  return function.value_or("");
}

/// Whether `grouped` and `moe` take experts of this type.
bool takes_groups(const Model& model, const Quantization* quantization) {
  return is_one_of(model.dtype, {"f16", "bf16"}) && (quantization == nullptr || !quantization->packing.empty());
}

/// A layer that has a gate stands for the whole mixture.
Words expert_words(const Model& model, const LinearLayer& layer, int64_t tokens, const Quantization* quantization) {
  Words words = {layer.gate.empty() ? "grouped" : "moe", fmt::format("experts={}", layer.experts),
                 "dtype=" + model.dtype, fmt::format("count={}", layer.count)};
  if (layer.gate.empty()) {
    words.insert(words.end(), {fmt::format("m={}", tokens * layer.experts_per_token), fmt::format("n={}", layer.n),
                               fmt::format("k={}", layer.k), fmt::format("name={}_{}", layer.name, tokens)});
  } else {
    words.insert(words.end(), {fmt::format("tokens={}", tokens), fmt::format("top={}", layer.experts_per_token),
                               fmt::format("hidden={}", layer.k), fmt::format("inner={}", layer.n / 2),
                               "activation=" + layer.gate, fmt::format("name=experts_{}", tokens)});
  }
  if (layer.has_bias) words.emplace_back("biases=1");
  if (quantization != nullptr) {
    words.insert(words.end(), quantization->packing.begin(), quantization->packing.end());
    if (quantization->has_outer_scale) words.emplace_back("scaled=1");
  } else if (!layer.weights_by_rows) {
    words.emplace_back(layer.gate.empty() ? "b=col" : "fused=1");
  }
  return words;
}

Words layer_words(const Model& model, const LinearLayer& layer, int64_t tokens, const Quantization* quantization) {
  const bool batched = layer.experts > 0;
  if (batched && takes_groups(model, quantization)) return expert_words(model, layer, tokens, quantization);
  // Other experts are a batch of those that are used, evenly loaded.
  const int64_t routes = tokens * layer.experts_per_token, used = std::min(layer.experts, routes);
  const int64_t m = batched ? (routes + used - 1) / std::max<int64_t>(used, 1) : tokens;
  Words words = {"gemm",
                 fmt::format("m={}", m),
                 fmt::format("n={}", layer.n),
                 fmt::format("k={}", layer.k),
                 "d.dtype=" + model.dtype,
                 fmt::format("count={}", layer.count)};
  if (batched) words.push_back(fmt::format("batch={}", used));
  const bool is_packed = quantization != nullptr && !quantization->packing.empty();
  words.push_back("dtype=" + (quantization != nullptr && !is_packed ? quantization->dtype : model.dtype));

  const std::string_view expert = batched ? "z," : "";
  std::string sum = "acc";
  if (is_packed) {
    words.insert(words.end(), quantization->packing.begin(), quantization->packing.end());
    if (quantization->has_outer_scale) {
      sum += " * b_scale[]";
      words.emplace_back("b_scale.dtype=f32");
    }
  } else if (quantization != nullptr) {
    sum += quantization->scales_tokens ? fmt::format(" * row[{}i]", expert) : " * a_scale[]";
    sum += quantization->scales_channels ? fmt::format(" * col[{}j]", expert)
           : batched                     ? " * b_scale[z]"
                                         : " * b_scale[]";
  }
  if (layer.has_bias) {
    sum += fmt::format(" + bias[{}j]", expert);
    words.push_back("bias.dtype=" + model.dtype);
  }
  words.push_back(fmt::format("epilogue={}({})", layer.activation, sum));
  if (!layer.weights_by_rows && !is_packed) words.emplace_back("b=col");
  words.push_back(fmt::format("name={}_{}", layer.name, tokens));
  return words;
}

/// Throws kInvalidArgument if `gpus` does not divide the layer. Its split must be known, unless there is one GPU.
LinearLayer share_of(LinearLayer layer, int64_t gpus) {
  const auto share = [&](int64_t size, std::string_view what) {
    if (size % gpus != 0) fail(Code::kInvalidArgument, "--tp {} does not divide {}, which is {}", gpus, what, size);
    return size / gpus;
  };
  share(layer.heads, "the number of heads");
  if (layer.split == LinearLayer::Split::kOutputs) {
    // With more GPUs than key heads, each has a copy of one.
    const int64_t key_shares = std::clamp<int64_t>(layer.key_heads, 1, gpus);
    if (layer.key_heads > 0 && gpus % layer.key_heads != 0) share(layer.key_heads, "num_key_value_heads");
    layer.n =
        share(layer.n - layer.key_width, fmt::format("the width of {}", layer.name)) + layer.key_width / key_shares;
  } else if (layer.split == LinearLayer::Split::kInputs) {
    layer.k = share(layer.k, "the MLP's width");
    // The bias is added once, after the all-reduce.
    layer.has_bias = layer.has_bias && gpus == 1;
  } else if (layer.split == LinearLayer::Split::kVocabulary) {
    layer.n = (layer.n + gpus - 1) / gpus;
  }
  return layer;
}

/// If the layer is left out, this reports why and returns nothing.
std::optional<LinearLayer> layer_on_one_gpu(const LinearLayer& whole, int64_t tp, Collector& out) {
  if (whole.split == LinearLayer::Split::kUnknown && tp > 1) {
    out.skip(0, fmt::format("it is not known how --tp splits the {} layer; `warptune capture` records it", whole.name));
    return std::nullopt;
  }
  if (whole.split == LinearLayer::Split::kVocabulary && whole.n % tp != 0)
    out.note(fmt::format("the vocabulary is padded to a multiple of {}", tp));
  if (!whole.is_vision) return share_of(whole, tp);
  std::optional<LinearLayer> share;
  out.record(0, [&] { share = share_of(whole, tp); });
  return share;
}

void add_layers(Model& model, const std::vector<LinearLayer>& layers, Collector& out) {
  // The blocks' equal layers are counted first, so that each problem is read once.
  std::vector<std::pair<LinearLayer, const Quantization*>> distinct;
  std::map<Words, size_t> positions;
  const auto quantization_of = [&](const LinearLayer& layer) -> const Quantization* {
    return model.quantization && model.quantization->covers(layer) ? &*model.quantization : nullptr;
  };
  bool is_in_mixture = false;  // The experts' down layer is part of the problem before it.
  for (const LinearLayer& whole : layers) {
    std::optional<LinearLayer> layer = layer_on_one_gpu(whole, model.tp, out);
    if (!layer) continue;
    out.record(model.quantization_line, [&] {
      const Quantization* quantization = quantization_of(*layer);
      if (layer->is_vision) layer->name.insert(0, "vision_");
      if (quantization != nullptr && !quantization->obstacle.empty()) {
        fail(Code::kInvalidArgument,
             "the {} layer is quantized by {}, which no problem expresses; --dtype takes it unquantized", layer->name,
             quantization->obstacle);
      }
      if (std::exchange(is_in_mixture, false)) return;
      is_in_mixture = !layer->gate.empty() && &whole != &layers.back() && takes_groups(model, quantization) &&
                      (quantization != nullptr || !layer->weights_by_rows) &&
                      quantization_of(*(&whole + 1)) == quantization;
      if (!is_in_mixture) layer->gate.clear();
      layer->activation = activation_function(layer->activation, out);
      Words key = layer_words(model, *layer, 1, quantization);
      key.push_back(fmt::format("{} of {}", layer->experts_per_token, layer->experts));
      if (const auto [position, is_new] = positions.try_emplace(key, distinct.size()); is_new) {
        distinct.emplace_back(*layer, quantization);
      } else {
        distinct[position->second].first.count += layer->count;
      }
    });
  }
  if (distinct.size() * model.tokens.size() > ProblemList::kMaxSize)
    fail(Code::kInvalidArgument, "there are more than {} problems; give fewer --tokens", ProblemList::kMaxSize);
  for (const auto& entry : distinct) {
    out.record(0, [&] {
      for (const int64_t tokens : model.tokens) out.add(layer_words(model, entry.first, tokens, entry.second));
    });
  }
}

/// A pattern that matches no layer gets a note, because the checkpoint may have another name for that layer.
void report_unmatched(const ModulePatterns& patterns, std::string_view verb, Collector& out) {
  std::vector<std::string> names;
  std::ranges::copy_if(patterns.unmatched(), std::back_inserter(names), [](const std::string& name) {
    return !contains(name, "embed") && !contains(name, "norm") && !contains(name, "lm_head");
  });
  if (names.empty()) return;
  out.note(fmt::format("quantization_config {} modules that are no listed layer, such as {} ({} in all)", verb,
                       names.front(), names.size()));
}

std::vector<int64_t> token_counts(const std::string& sweep) {
  if (sweep.empty()) {
    fail(Code::kInvalidArgument, "a config.json holds no token count; give some, as in --tokens 1,16,512");
  }
  std::vector<int64_t> tokens = expand_numbers(sweep, "--tokens");
  std::ranges::sort(tokens);
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
  if (tokens.front() < 1 || tokens.back() > kLargestExtent) {
    fail(Code::kInvalidArgument, "--tokens {} must be from 1 to {}", sweep, kLargestExtent);
  }
  return tokens;
}

std::string model_dtype(const ConfigSection& top, const ConfigSection& text, const ReadOptions& options,
                        std::string_view assumed, Collector& out) {
  std::string name = options.dtype;
  for (const ConfigSection* section : {&text, &top}) {
    if (name.empty()) name = section->text({"dtype", "torch_dtype"});
  }
  if (name.empty()) out.note(fmt::format("the model states no type, so {} is assumed; --dtype gives another", assumed));
  const v1::DataType type = parse_dtype(name.empty() ? assumed : name);
  if (dtype_bytes(type) == 1 || is_integer(type)) {
    fail(Code::kInvalidArgument, "a model's activations cannot be {}; give --dtype bf16, f16, f32 or f64", name);
  }
  return std::string(dtype_name(type));
}

void read_model(std::string_view text, const ConfigSection& top, const ReadOptions& options, Collector& out) {
  const std::optional<ConfigSection> nested = top.find_section({"text_config", "llm_config", "language_config"});
  const ConfigSection& language = nested ? *nested : top;
  if (top.text({"model_type"}).empty()) {
    fail(Code::kInvalidArgument, "this JSON is no transformer's config.json: it has no model_type; add the model's");
  }
  if (top.find_flag({"is_encoder_decoder"}).value_or(false)) {
    fail(Code::kInvalidArgument, "encoder-decoder models are not read; list the layers in a table");
  }
  const ConfigSection::Keys keys = {"quantization_config", "compression_config", "quantization"};
  std::optional<ConfigSection> quantization = top.find_section(keys);
  if (!quantization) quantization = language.find_section(keys);
  Model model{token_counts(options.tokens), options.tp.value_or(1),
              model_dtype(top, language, options, quantization ? "bf16" : "f32", out)};
  if (model.tp < 1 || model.tp > kLargestExtent) fail(Code::kInvalidArgument, "--tp {} is no number of GPUs", model.tp);

  if (quantization && !options.dtype.empty()) {
    out.note(fmt::format("quantization_config is set aside, since --dtype makes every layer {}", model.dtype));
  } else if (quantization) {
    model.quantization = read_quantization(*quantization);
    model.quantization_line = line_of_key(text, "quantization_config");
  }
  add_layers(model, layers_of_model(top, options, out), out);
  if (model.quantization) {
    report_unmatched(model.quantization->exempt, "exempts", out);
    report_unmatched(model.quantization->targets, "targets", out);
  }
}

}  // namespace

bool read_model_config(std::string_view text, const ReadOptions& options, Collector& out) {
  text = unfenced(text);
  const std::string_view start = trimmed(text);
  if (!start.starts_with('{') && !start.starts_with("//") && !start.starts_with("/*")) return false;
  constexpr size_t kLargestConfig = size_t{16} << 20;
  if (text.size() > kLargestConfig)
    out.refuse(0, fmt::format("this JSON is larger than {} MiB, so it is no config.json", kLargestConfig >> 20));
  const ConfigSection top(parse_config(text, out), "");
  try {
    read_model(text, top, options, out);
  } catch (const Error& error) {
    out.refuse(0, error.what());
  }
  return true;
}

}  // namespace warptune::workloads
