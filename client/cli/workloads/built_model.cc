// Reads the JSON that client/python/warptune/_models writes.
#include "client/cli/workloads/built_model.h"

#include <map>

#include "core/base/fail.h"

namespace warptune::workloads {
namespace {

LinearLayer layer_from(const nlohmann::json& fields) {
  static const std::map<std::string, LinearLayer::Split> kSplits = {{"none", LinearLayer::Split::kNone},
                                                                    {"outputs", LinearLayer::Split::kOutputs},
                                                                    {"inputs", LinearLayer::Split::kInputs},
                                                                    {"vocabulary", LinearLayer::Split::kVocabulary},
                                                                    {"unknown", LinearLayer::Split::kUnknown}};
  LinearLayer layer;
  layer.split = kSplits.at(fields.at("split").get<std::string>());
  fields.at("name").get_to(layer.name);
  fields.at("n").get_to(layer.n);
  fields.at("k").get_to(layer.k);
  fields.at("has_bias").get_to(layer.has_bias);
  fields.at("parts").get_to(layer.parts);
  fields.at("weights_by_rows").get_to(layer.weights_by_rows);
  fields.at("count").get_to(layer.count);
  fields.at("activation").get_to(layer.activation);
  fields.at("experts").get_to(layer.experts);
  fields.at("experts_per_token").get_to(layer.experts_per_token);
  fields.at("heads").get_to(layer.heads);
  fields.at("key_heads").get_to(layer.key_heads);
  fields.at("key_width").get_to(layer.key_width);
  fields.at("is_vision").get_to(layer.is_vision);
  return layer;
}

}  // namespace

std::vector<LinearLayer> layers_of_built_model(const ConfigSection& config, const ReadOptions& options,
                                               Collector& out) {
  if (!options.build_model)
    fail(Code::kInvalidArgument, "model_type '{}' can only be read with transformers", config.text({"model_type"}));
  const nlohmann::json answer = nlohmann::json::parse(options.build_model(config.object().dump()));
  if (answer.contains("refusal")) fail(Code::kInvalidArgument, "{}", answer.at("refusal").get<std::string>());
  for (const nlohmann::json& reason : answer.at("skipped")) out.skip(0, reason.get<std::string>());
  for (const nlohmann::json& note : answer.at("notes")) out.note(note.get<std::string>());
  std::vector<LinearLayer> layers;
  for (const nlohmann::json& fields : answer.at("layers")) layers.push_back(layer_from(fields));
  if (layers.empty()) out.skip(0, "the model has no linear layer that can be listed; use `warptune capture`");
  return layers;
}

}  // namespace warptune::workloads
