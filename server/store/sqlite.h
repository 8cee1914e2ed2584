// A thin layer over SQLite's C interface: prepared statements are kept, and failures are thrown as Errors.
#pragma once

#include <google/protobuf/message_lite.h>

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "warptune/error.h"

struct sqlite3;
struct sqlite3_file;
struct sqlite3_stmt;

namespace warptune::server::sql {

class Connection;

/// The disk is full or the file is locked. Nothing was written, and the same call may succeed later.
class TransientError : public Error {
 public:
  using Error::Error;
};

/// Its deleter resets it or finalizes it.
using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

/// A statement under way. It must not outlive its connection.
class Rows {
 public:
  template <class... Values>
  Rows(const Connection& connection, Statement statement, const Values&... values)
      : connection_(connection), statement_(std::move(statement)) {
    (bind(values), ...);
  }

  /// Keeps its connection for as long as it lives.
  void hold(std::shared_ptr<Connection> connection) { held_ = std::move(connection); }

  /// Moves to the next row, if there is one.
  bool next();

  [[nodiscard]] int64_t integer(int column) const;
  [[nodiscard]] double real(int column) const;
  [[nodiscard]] std::string text(int column) const;
  /// The bytes of a text or a blob, which are valid until the next row.
  [[nodiscard]] std::string_view bytes(int column) const;

  enum class Type { kInteger = 1, kReal, kText, kBlob, kNull };  // SQLite's own codes.
  [[nodiscard]] Type type(int column) const;
  [[nodiscard]] int columns() const;
  [[nodiscard]] const Connection& connection() const { return connection_; }

  template <class Message>
  [[nodiscard]] Message message(int column) const {
    Message value;
    parse(column, value);
    return value;
  }

 private:
  void bind(std::nullopt_t);
  void bind(int64_t value);
  void bind(int value) { bind(int64_t{value}); }
  void bind(double value);
  void bind(std::string_view value);
  void bind(const google::protobuf::MessageLite& value);

  template <class Value>
  void bind(const std::optional<Value>& value) {
    value ? bind(*value) : bind(std::nullopt);
  }

  void parse(int column, google::protobuf::MessageLite& value) const;

  const Connection& connection_;
  std::shared_ptr<Connection> held_;
  Statement statement_;
  int bound_ = 0;
};

/// Only one thread at a time may use it.
class Connection {
 public:
  enum class Access { kRead, kWrite };

  enum class Depth { kQuick, kFull };

  /// It sets `is_damaged`, if there is one, whenever it meets damage.
  Connection(const std::filesystem::path& file, Access access, std::atomic<bool>* is_damaged = nullptr);

  /// Runs any number of statements.
  void execute(const std::string& script);

  /// Runs `body` as one transaction, which is rolled back if it throws.
  void transact(const std::function<void(Connection&)>& body);

  /// `statement` stays prepared, and `values` fill its query marks. A message is stored as a blob.
  template <class... Values>
  Rows query(std::string_view statement, const Values&... values) {
    return Rows(*this, prepared(statement), values...);
  }

  template <class... Values>
  void run(std::string_view statement, const Values&... values) {
    query(statement, values...).next();
  }

  /// The first column of the first row, or 0 if there is no row.
  template <class... Values>
  int64_t integer(std::string_view statement, const Values&... values) {
    Rows rows = query(statement, values...);
    return rows.next() ? rows.integer(0) : 0;
  }

  [[nodiscard]] int64_t last_row_id() const;

  [[nodiscard]] const std::string& file() const { return file_; }

  /// Whether the last connection to close folds the log into the file. At first it does.
  void checkpoint_on_close(bool does);

  /// False if the file's own header, read past SQLite's cache, does not say WAL mode. Any thread may ask.
  [[nodiscard]] bool has_wal_header() const;

  /// Reads every page, and with kFull compares the indexes with their tables. Throws at any damage.
  void verify(Depth depth);

  /// Replaces all that `target` holds with this database as it is at one moment.
  void copy_to(Connection& target);

  /// Throws unless `status` is one of SQLite's codes for success.
  void check(int status) const;
  [[noreturn]] void refuse_as_foreign() const;
  [[noreturn]] void refuse_as_damaged(std::string_view finding = "") const;

 private:
  Statement prepared(std::string_view text);

  std::string file_;
  std::atomic<bool>* is_damaged_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  sqlite3_file* open_file_ = nullptr;
  std::map<std::string, Statement, std::less<>> statements_;
};

}  // namespace warptune::server::sql
