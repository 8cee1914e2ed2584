// A Hugging Face config.json: the model's linear layers at each token count.
#include <algorithm>

#include "client/cli/workloads/blas.h"
#include "client/cli/workloads/quantization.h"
#include "client/cli/workloads/readers.h"
#include "client/cli/workloads/text.h"
#include "client/cli/workloads/transformer.h"
#include "kernels/problem/dtype.h"
#include "kernels/problem/sweep.h"
#include "kernels/problem/words.h"
#include "kernels/support/fail.h"

namespace warptune::workloads {
namespace {

constexpr int kDeepestConfig = 64;

/// What holds for all of a model's parts.
struct Model {
  std::string_view text;
  std::vector<int64_t> tokens;
  int64_t tp = 1;
  std::string dtype;
  std::optional<Quantization> quantization;
};

/// The line on which a key first stands, or 0.
size_t line_of_key(std::string_view text, std::string_view key) {
  const size_t at = text.find(fmt::format("\"{}\"", key));
  return at == std::string_view::npos ? 0 : split_lines(text.substr(0, at + 1)).size();
}

/// Without the fence of a block that was copied from Markdown. The lines keep their numbers.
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
  // Python writes numbers that JSON lacks. No size is one of them.
  std::string strict(text);
  for (const std::string_view word : {"-Infinity", "Infinity", "NaN"}) {
    for (size_t at = 0; (at = strict.find(word, at)) != std::string::npos;) {
      strict.replace(at, word.size(), fmt::format("{:{}}", "0", word.size()));
    }
  }
  try {
    return nlohmann::json::parse(strict, limit_depth, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view reason = error.what();
    out.refuse(0, fmt::format("this is not valid JSON: {}", reason.substr(reason.find("] ") + 2)));
  }
}

Architecture architecture_of(const ConfigSection& config, bool is_vision, Collector& out) {
  std::string type = config.text({"model_type"});
  if (type.empty() && config.find({"type_vocab_size"}) != nullptr) type = "bert";
  if (type.empty() && config.find({"n_embd"}) != nullptr) type = "gpt2";
  if (const Architecture* known = find_architecture(type, is_vision)) return *known;
  if (const Architecture* known = find_architecture(type, true)) return *known;

  Architecture guess;
  guess.gated =
      is_one_of(config.text({"hidden_act", "activation_function", "hidden_activation"}), {"", "silu", "swish"});
  guess.is_encoder = is_vision;
  out.note(fmt::format("model_type '{}' is not known, so its blocks are taken to be like Llama's{}", type,
                       guess.gated ? "" : " with no gate"));
  return guess;
}

ConfigSection with_defaults(const ConfigSection& config, const Architecture& architecture, Collector& out) {
  ConfigSection complete = config;
  const nlohmann::json defaults = nlohmann::json::parse(architecture.defaults);
  for (const auto& [key, value] : defaults.items()) {
    if (config.find({key}) != nullptr) continue;
    complete.set(key, value);
    out.note(fmt::format("{} is not given, so it is the architecture's {}", key, value.dump()));
  }
  return complete;
}

/// Reports the parts of a model that are not plain blocks of attention and an MLP.
void report_other_layers(const Model& model, const ConfigSection& config, Collector& out) {
  const auto report = [&](std::string_view key, const std::string& what) {
    out.record(line_of_key(model.text, key),
               [&] { fail(Code::kInvalidArgument, "the layers of {} are not read", what); });
  };
  for (const char* key : {"audio_config", "mamba_d_state", "cross_attention_layers", "intermediate_size_mlp"}) {
    if (config.find({key}) != nullptr) report(key, key);
  }
  if (const nlohmann::json* types = config.find({"layer_types"})) {
    for (const nlohmann::json& type : *types) {
      if (type == "full_attention" || type == "sliding_attention" || type == "chunked_attention") continue;
      report("layer_types", type.dump() + " blocks");
    }
  }
}

Words layer_words(const Model& model, const LinearLayer& layer, int64_t tokens, const Quantization* quantization) {
  const bool batched = layer.experts > 0;
  // The experts are taken to be evenly loaded.
  const int64_t m = batched ? (tokens * layer.experts_per_token + layer.experts - 1) / layer.experts : tokens;
  Words words = {"gemm",
                 fmt::format("m={}", m),
                 fmt::format("n={}", layer.n),
                 fmt::format("k={}", layer.k),
                 "d.dtype=" + model.dtype,
                 fmt::format("count={}", layer.count)};
  if (batched) words.push_back(fmt::format("batch={}", layer.experts));
  words.push_back("dtype=" + (quantization != nullptr ? quantization->dtype : model.dtype));

  const std::string_view expert = batched ? "z," : "";
  std::string sum = "acc";
  if (quantization != nullptr) {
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
  return words;
}

void read_model_part(const Model& model, const ConfigSection& stated, bool is_vision, Collector& out) {
  const Architecture architecture = architecture_of(stated, is_vision, out);
  const ConfigSection config = with_defaults(stated, architecture, out);
  const std::optional<Quantization>& quantization = model.quantization;
  for (const LinearLayer& layer : linear_layers(config, architecture, model.tp, out)) {
    const std::string name = (is_vision ? "vision_" : "") + layer.name;
    const bool is_head = layer.name == "head";
    const bool quantized = quantization && layer.name != "router" && (!is_head || quantization->covers_head) &&
                           (!is_vision || quantization->covers_vision);
    out.record(quantized ? line_of_key(model.text, "quantization_config") : 0, [&] {
      if (quantized && !quantization->obstacle.empty()) {
        fail(Code::kInvalidArgument,
             "the {} layer is quantized by {}, which no problem expresses; --dtype takes it unquantized", name,
             quantization->obstacle);
      }
      for (const int64_t tokens : model.tokens) {
        Words words = layer_words(model, layer, tokens, quantized ? &*quantization : nullptr);
        if (is_head || !architecture.weights_by_rows) words.emplace_back("b=col");
        words.push_back(fmt::format("name={}_{}", name, tokens));
        out.add(words);
      }
    });
  }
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
                        Collector& out) {
  std::string name = options.dtype;
  for (const ConfigSection* section : {&text, &top}) {
    if (name.empty()) name = section->text({"dtype", "torch_dtype"});
  }
  if (name.empty()) out.note("the model states no type, so f32 is assumed; --dtype gives another");
  const v1::DataType type = parse_dtype(name.empty() ? "f32" : name);
  if (dtype_bytes(type) == 1 || is_integer(type)) {
    fail(Code::kInvalidArgument, "a model's activations cannot be {}; give --dtype bf16, f16, f32 or f64", name);
  }
  return std::string(dtype_name(type));
}

void read_model(std::string_view text, const ConfigSection& top, const ReadOptions& options, Collector& out) {
  const std::optional<ConfigSection> nested = top.find_section({"text_config", "llm_config", "language_config"});
  const ConfigSection& language = nested ? *nested : top;
  if (language.find({"hidden_size", "n_embd", "model_type"}) == nullptr) {
    fail(Code::kInvalidArgument, "this JSON is no transformer's config.json: it has no hidden_size or model_type");
  }
  if (top.find_flag({"is_encoder_decoder"}).value_or(false)) {
    fail(Code::kInvalidArgument, "encoder-decoder models are not read; list the layers in a table");
  }
  Model model{text, token_counts(options.tokens), options.tp.value_or(1), model_dtype(top, language, options, out), {}};
  if (model.tp < 1 || model.tp > kLargestExtent) fail(Code::kInvalidArgument, "--tp {} is no number of GPUs", model.tp);

  const ConfigSection::Keys keys = {"quantization_config", "compression_config", "quantization"};
  std::optional<ConfigSection> quantization = top.find_section(keys);
  if (!quantization) quantization = language.find_section(keys);
  if (quantization && !options.dtype.empty()) {
    out.note(fmt::format("quantization_config is set aside, since --dtype makes every layer {}", model.dtype));
  } else if (quantization) {
    model.quantization = read_quantization(*quantization);
    if (const std::vector<std::string>& others = model.quantization->other_exceptions; !others.empty()) {
      out.note(fmt::format("quantization_config exempts {} modules, such as {}; --dtype {} lists unquantized layers",
                           others.size(), others.front(), model.dtype));
    }
  }
  read_model_part(model, language, false, out);
  report_other_layers(model, top, out);
  if (nested) report_other_layers(model, *nested, out);
  if (const std::optional<ConfigSection> vision = top.find_section({"vision_config"})) {
    out.record(line_of_key(text, "vision_config"), [&] {
      out.note("the vision blocks are listed with --tokens as their patches; the layers around them are not");
      read_model_part(model, *vision, true, out);
    });
  }
}

}  // namespace

bool read_model_config(std::string_view text, const ReadOptions& options, Collector& out) {
  text = unfenced(text);
  const std::string_view start = trimmed(text);
  if (!start.starts_with('{') && !start.starts_with("//") && !start.starts_with("/*")) return false;
  const ConfigSection top(parse_config(text, out), "");
  try {
    read_model(text, top, options, out);
  } catch (const Error& error) {
    out.refuse(0, error.what());
  }
  return true;
}

}  // namespace warptune::workloads
