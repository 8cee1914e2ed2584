#include "client/rpc/json.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include <map>
#include <nlohmann/json.hpp>

#include "client/rpc/result.h"
#include "core/base/spelling.h"
#include "warptune/v1/tuner.pb.h"

namespace warptune::client {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Json = nlohmann::ordered_json;

Json object_of(const Message& message);

/// Element `i` of a repeated field, or the only one of any other.
Json element_of(const Message& m, const FieldDescriptor* f, int i) {
  const google::protobuf::Reflection& r = *m.GetReflection();
  const bool many = f->is_repeated();
  switch (f->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return many ? r.GetRepeatedInt32(m, f, i) : r.GetInt32(m, f);
    case FieldDescriptor::CPPTYPE_INT64:
      return many ? r.GetRepeatedInt64(m, f, i) : r.GetInt64(m, f);
    case FieldDescriptor::CPPTYPE_UINT32:
      return many ? r.GetRepeatedUInt32(m, f, i) : r.GetUInt32(m, f);
    case FieldDescriptor::CPPTYPE_UINT64:
      return many ? r.GetRepeatedUInt64(m, f, i) : r.GetUInt64(m, f);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return many ? r.GetRepeatedDouble(m, f, i) : r.GetDouble(m, f);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return many ? r.GetRepeatedFloat(m, f, i) : r.GetFloat(m, f);
    case FieldDescriptor::CPPTYPE_BOOL:
      return many ? r.GetRepeatedBool(m, f, i) : r.GetBool(m, f);
    case FieldDescriptor::CPPTYPE_STRING:
      return many ? r.GetRepeatedString(m, f, i) : r.GetString(m, f);
    case FieldDescriptor::CPPTYPE_ENUM:
      return enum_word(f->enum_type(), many ? r.GetRepeatedEnumValue(m, f, i) : r.GetEnumValue(m, f));
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return object_of(many ? r.GetRepeatedMessage(m, f, i) : r.GetMessage(m, f));
  }
  return nullptr;
}

Json field_of(const Message& message, const FieldDescriptor* field) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  if (!field->is_repeated()) {
    return field->has_presence() && !reflection.HasField(message, field) ? Json() : element_of(message, field, 0);
  }
  if (field->is_map()) {
    std::map<std::string, Json> sorted;
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      const Json entry = element_of(message, field, i);
      sorted[entry["key"].is_string() ? entry["key"].get<std::string>() : entry["key"].dump()] = entry["value"];
    }
    return sorted;
  }
  Json elements = Json::array();
  for (int i = 0; i < reflection.FieldSize(message, field); ++i) elements.push_back(element_of(message, field, i));
  return elements;
}

void add_winner(const v1::Result& result, Json& object) {
  const v1::Trial* winner = winner_of(result).has_timing() ? &winner_of(result) : nullptr;
  const std::optional<double> ratio = ratio_of(result);
  object["family"] = winner != nullptr ? Json(winner->candidate().family()) : Json();
  object["config"] = winner != nullptr ? Json(winner->candidate().config()) : Json();
  object["time_us"] = winner != nullptr ? Json(winner->timing().median_us()) : Json();
  object["ratio"] = ratio ? Json(*ratio) : Json();
  object["replayed"] = is_replayed(result.device());
}

Json object_of(const Message& message) {
  const google::protobuf::Descriptor* type = message.GetDescriptor();
  Json object = Json::object();
  for (int i = 0; i < type->field_count(); ++i) {
    const FieldDescriptor* field = type->field(i);
    // A Launch's steps, an Expr's tree, a Kernel and its cases are for the launcher, the compiler and the checker.
    if (field->message_type() == v1::Step::descriptor() || field->message_type() == v1::Expr::descriptor() ||
        field->message_type() == v1::Kernel::descriptor() || field->message_type() == v1::Case::descriptor())
      continue;
    if (field->message_type() == v1::Device::descriptor()) {
      object.update(element_of(message, field, 0));
    } else {
      object[field->name()] = field_of(message, field);
    }
  }
  if (type == v1::Result::descriptor()) add_winner(static_cast<const v1::Result&>(message), object);
  return object;
}

}  // namespace

std::string to_json(const Message& message,
                    std::initializer_list<std::pair<std::string_view, std::string_view>> context) {
  Json object = Json::object();
  for (const auto& [key, value] : context) object[std::string(key)] = value;
  object.update(object_of(message));
  return object.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string enum_word(const google::protobuf::EnumDescriptor* type, int value) {
  const google::protobuf::EnumValueDescriptor* known = type->FindValueByNumber(value);
  if (known == nullptr) return std::to_string(value);
  // Each enum's first value is the common prefix and one word.
  return lower_case(known->name().substr(type->value(0)->name().rfind('_') + 1));
}

}  // namespace warptune::client
