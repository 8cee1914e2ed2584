#include "server/main/config_file.h"

#include <toml++/toml.h>

#include "core/base/encoding.h"
#include "core/base/fail.h"

namespace warptune::server {
namespace {

class TomlConfig final : public CLI::ConfigTOML {
 public:
  explicit TomlConfig(const CLI::App& app) : app_(app) {}

  std::vector<CLI::ConfigItem> from_config(std::istream& file) const override {
    std::vector<CLI::ConfigItem> items;
    for (const toml::table document = parsed(file); const auto& [key, value] : document) {
      CLI::ConfigItem& item = items.emplace_back();
      item.name = key.str();
      if (value.is_table()) refuse(value.source(), fmt::format("the file has no tables; remove [{}]", item.name));
      const CLI::Option* option = app_.get_option_no_throw("--" + item.name);
      if (option == nullptr || !option->get_configurable())
        refuse(value.source(), fmt::format("unknown key '{}'; the keys are the flags of --help", item.name));
      if (const toml::array* list = value.as_array(); list != nullptr && option->get_items_expected_max() > 1) {
        for (const toml::node& element : *list) item.inputs.push_back(argument_of(element, *option));
      } else {
        item.inputs.push_back(argument_of(value, *option));
      }
      // A switch that is off must not count as given, or it would exclude others.
      if (item.inputs.empty() || value.value_exact<bool>() == false) items.pop_back();
    }
    return items;
  }

 private:
  [[noreturn]] void refuse(const toml::source_region& place, std::string_view message) const {
    fail(Code::kInvalidArgument, "{}{}: {}", app_.get_config_ptr()->as<std::string>(),
         place.begin ? fmt::format(":{}", place.begin.line) : "", message);
  }

  toml::table parsed(std::istream& file) const {
    constexpr size_t kLargestBytes = 1 << 20;
    std::string bytes(kLargestBytes + 1, '\0');
    bytes.resize(file.read(bytes.data(), std::ssize(bytes)).gcount());
    if (bytes.size() > kLargestBytes) refuse({}, "it is larger than 1 MiB; check that it is the right file");
    try {
      return toml::parse(to_utf8(bytes, app_.get_config_ptr()->as<std::string>()));
    } catch (const toml::parse_error& error) {
      refuse(error.source(),
             fmt::format(R"({}; write TOML, with text in quotes: db = "results.db")", error.description()));
    }
  }

  /// The value as it would be typed after the flag.
  [[nodiscard]] std::string argument_of(const toml::node& value, const CLI::Option& option) const {
    const std::string& key = option.get_lnames().front();
    if (option.get_items_expected_max() == 0) {
      if (!value.is_boolean()) refuse(value.source(), key + " must be true or false, without quotes");
      return value.value_or(false) ? "true" : "false";
    }
    if (value.is_integer()) return std::to_string(value.as_integer()->get());
    if (!value.is_string()) refuse(value.source(), key + " must be one text in quotes, or a whole number");
    const std::string& text = value.as_string()->get();
    if (text.empty() || text.find('\0') != std::string::npos)
      refuse(value.source(), key + " is empty or holds a NUL; give it a value, or leave it out");
    if (text.starts_with("~/")) refuse(value.source(), "only a shell expands ~; write the whole path");
    return text;
  }

  const CLI::App& app_;
};

}  // namespace

void add_config_flag(CLI::App& app) {
  app.set_config("--config", "", "A TOML file whose keys are these flags; the command line comes first")
      ->type_name("FILE");
  app.config_formatter(std::make_shared<TomlConfig>(app));
}

}  // namespace warptune::server
