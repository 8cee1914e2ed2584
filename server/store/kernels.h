// The definitions of custom kernels, and their files.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "server/store/database.h"
#include "warptune/v1/problem.pb.h"

namespace warptune::server {

class KernelStore {
 public:
  /// Gives a file's bytes by its key, if it has them.
  using ReadFile = std::function<std::optional<std::string>(const std::string&)>;

  explicit KernelStore(Database& database) : database_(database) {}

  /// Stores a bound problem's definition, and those of its files that are new.
  void put(const v1::Problem& problem, bool is_tuned, const ReadFile& read);

  /// The definition of a revision, or if that is empty, of the one that was last sent to be tuned.
  [[nodiscard]] std::optional<v1::Kernel> find(const v1::Problem& problem, std::string_view revision) const;

  [[nodiscard]] bool has_file(std::string_view key) const;
  [[nodiscard]] std::optional<std::string> file(std::string_view key) const;

  /// Stores the files that format 2 left in the cache.
  void adopt_files(const ReadFile& read);

  /// Removes the files that were kept only for jobs which have ended. No job may be submitted meanwhile.
  void drop_transient_files();

 private:
  Database& database_;
};

}  // namespace warptune::server
