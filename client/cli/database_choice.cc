#include "client/cli/database_choice.h"

#include <filesystem>
#include <optional>

#include "client/cli/output.h"
#include "core/base/environment.h"
#include "core/base/fail.h"
#include "core/base/paths.h"

namespace warptune::cli {
namespace {

/// The embedded server's database, if the command uses it and it does not exist.
std::optional<std::filesystem::path> missing_database(const Options& options) {
  if (!server_address(options).empty()) return std::nullopt;
  std::filesystem::path database = database_path(options.db);
  std::error_code error;
  if (std::filesystem::exists(database, error) || error) return std::nullopt;
  return database;
}

}  // namespace

std::string server_address(const Options& options) {
  return options.server.empty() ? environment_variable("WARPTUNE_SERVER") : options.server;
}

void require_database(const Options& options) {
  if (const auto database = missing_database(options))
    fail(Code::kNotFound, "there is no database {}; name one with --db", database->native());
}

void require_named_database(const Options& options) {
  if (!options.db.empty()) require_database(options);
}

void remark_on_missing_database(const Options& options) {
  if (const auto database = missing_database(options); database && !options.db.empty())
    print_remark(fmt::format("There is no database {}, so no stored result is used.", database->native()));
}

}  // namespace warptune::cli
