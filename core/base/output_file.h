// Files that a user names for a command's output. Each is written whole or not at all, and never over a database.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "core/base/descriptor.h"
#include "core/base/draft.h"

namespace warptune {

/// Writes `bytes` as the whole file. Links are followed, and an existing file keeps its mode. A pipe, a device or
/// /dev/stdout is written in place. Throws kInvalidArgument for a database, for a file that belongs to one (such as its
/// -wal) and for a place that cannot be written, and kResourceExhausted for a full disk.
void write_output(const std::filesystem::path& file, std::string_view bytes);

/// Throws what write_output would throw before its first byte, and changes nothing. Call it before long work.
void check_output(const std::filesystem::path& file);

/// write_output in pieces. Without commit(), the file stays as it was.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path file);

  void write(std::string_view bytes);
  void commit();

 private:
  std::filesystem::path file_;
  Descriptor stream_;
  std::optional<Draft> draft_;
};

/// Throws kInvalidArgument if `file` is the -wal, -shm, -journal, .lock or .next of a database, or would become it.
void refuse_database_companion(const std::filesystem::path& file);

}  // namespace warptune
