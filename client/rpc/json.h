// Messages as the JSON that `--json` prints and that the Python package reads.
//
// Protobuf's own mapping suits neither: it quotes 64-bit integers and leaves absent fields out.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

namespace google::protobuf {
class EnumDescriptor;
class Message;
}  // namespace google::protobuf

namespace warptune::client {

/// One line with every field under its own name, an absent one as null, and the `context` fields first.
/// A Result gains its winner's `family`, `config` and `time_us`, and `ratio`.
std::string to_json(const google::protobuf::Message& message,
                    std::initializer_list<std::pair<std::string_view, std::string_view>> context = {});

/// A value's name as users see it: SOURCE_EXACT gives "exact".
std::string enum_word(const google::protobuf::EnumDescriptor* type, int value);

}  // namespace warptune::client
