// A plain table of sizes, DeepBench's among them.
#include <algorithm>

#include "client/cli/workloads/conv_columns.h"
#include "client/cli/workloads/readers.h"
#include "client/cli/workloads/text.h"
#include "core/base/fail.h"
#include "core/base/spelling.h"

namespace warptune::workloads {
namespace {

const ColumnNames kTransposeAColumn = {"transa", "a_t", "transpose_a", "a_trans", "a_transpose", "op_a", "ta"};
const ColumnNames kTransposeBColumn = {"transb", "b_t", "transpose_b", "b_trans", "b_transpose", "op_b", "tb"};
const ColumnNames kBothTransposesColumn = {"layout", "trans", "transpose"};
const ColumnNames kTypeColumn = {"dtype", "data_type", "precision", "type"};

bool has_gemm_columns(const Header& header) { return header.has({"m"}) && header.has({"n"}) && header.has({"k"}); }

bool is_size_header(const Header& header) { return has_gemm_columns(header) || has_conv_columns(header); }

bool is_blas_header(const Header& header) {
  return header.has(kTransposeAColumn) || header.has(kTransposeBColumn) || header.has(kBothTransposesColumn) ||
         header.has({"lda", "ldb", "ldc"});
}

/// A column that is named after a problem's key gives that key, in place of any that `words` has.
void append_key_columns(TableReader& table, ColumnNames keys, Words& words) {
  for (const std::string_view key : keys) {
    const std::optional<std::string> value = table.find({key});
    if (!value) continue;
    const std::string start = fmt::format("{}=", key);
    std::erase_if(words, [&](const std::string& word) { return word.starts_with(start); });
    words.push_back(start + *value);
  }
}

Words blas_row_words(TableReader& table, const std::string& dtype, std::optional<int64_t> batch) {
  BlasProduct product;
  product.m = table.number({"m"});
  product.n = table.number({"n"});
  product.k = table.number({"k"});
  product.batch = batch;
  product.a = {dtype, false, table.find_number({"lda"}, kLargestNumber),
               table.find_number({"stride_a"}, kLargestNumber)};
  product.b = {dtype, false, table.find_number({"ldb"}, kLargestNumber),
               table.find_number({"stride_b"}, kLargestNumber)};
  product.d = {dtype, false, table.find_number({"ldc"}, kLargestNumber),
               table.find_number({"stride_c"}, kLargestNumber)};
  if (const std::optional<std::string> both = table.find(kBothTransposesColumn)) {
    if (both->size() != 2) fail(Code::kInvalidArgument, "the layout is '{}'; write NN, NT, TN or TT", *both);
    product.a.transposed = parse_transpose(both->substr(0, 1), "transa");
    product.b.transposed = parse_transpose(both->substr(1), "transb");
  }
  if (const auto cell = table.find(kTransposeAColumn)) product.a.transposed = parse_transpose(*cell, "transa");
  if (const auto cell = table.find(kTransposeBColumn)) product.b.transposed = parse_transpose(*cell, "transb");
  return gemm_words(product);
}

Words gemm_row_words(TableReader& table, const std::string& dtype) {
  std::optional<int64_t> batch = table.find_number({"batch", "batch_count", "batch_size", "batches"});
  const std::string b = table.header().has({"b"}) ? table.find({"b"}).value_or("") : "";
  const bool b_is_batch = !batch && b.find_first_of(kDigits) != std::string::npos;
  if (b_is_batch) batch = table.number({"b"});
  if (batch == 1) batch.reset();

  Words words;
  if (is_blas_header(table.header())) {
    words = blas_row_words(table, dtype, batch);
  } else {
    words = {"gemm"};
    for (const char* key : {"m", "n", "k"}) words.push_back(fmt::format("{}={}", key, table.number({key})));
    if (batch) words.push_back(fmt::format("batch={}", *batch));
    append_dtype(dtype, words);
    append_key_columns(table, {"a", "d", "a.dtype", "b.dtype", "a.strides", "b.strides", "d.strides"}, words);
  }
  if (!b_is_batch) append_key_columns(table, {"b"}, words);
  append_key_columns(table, {"d.dtype"}, words);
  return words;
}

/// DeepBench runs its training set in every pass.
std::vector<std::string> passes_of_row(TableReader& table, Collector& out) {
  if (const std::optional<std::string> pass = table.find({"pass", "direction"})) return {*pass};
  const std::string set = lower_case(table.find({"set"}).value_or(""));
  if (set.starts_with("train")) return {"fprop", "dgrad", "wgrad"};
  if (table.header().has({"set"}) && !set.starts_with("inference")) {
    out.note("the set is neither training nor inference, so only the forward pass is taken");
  }
  return {"fprop"};
}

void read_size_row(TableReader& table, const std::string& default_dtype, Collector& out) {
  const bool is_gemm = has_gemm_columns(table.header()) && (table.find({"m"}) || !has_conv_columns(table.header()));
  const bool has_types = table.header().has(kTypeColumn);
  const std::string dtype = has_types && default_dtype.empty()
                                ? table.text(kTypeColumn)
                                : table.find(kTypeColumn).value_or(default_dtype.empty() ? "f16" : default_dtype);
  Words words = is_gemm ? gemm_row_words(table, dtype) : conv_geometry_words(table);
  if (!is_gemm) {
    append_dtype(dtype, words);
    append_key_columns(table, {"layout", "x.dtype", "w.dtype", "y.dtype"}, words);
  }
  append_key_columns(table, {"math", "epilogue", "scalars", "inplace", "workspace"}, words);
  if (std::optional<std::string> name = table.find({"name", "layer", "label"})) {
    if (name->size() == 3 && is_digits(*name))
      out.note("a name of three digits may be the end of a size that an unquoted comma has split");
    std::ranges::replace_if(*name, [](unsigned char c) { return c < ' '; }, ' ');
    words.push_back("name=" + *name);
  }
  if (const auto count = table.find_number({"count", "calls", "call_count"}, kLargestNumber)) {
    words.push_back(fmt::format("count={}", *count));
  }
  if (is_gemm) return out.add(words);
  for (const std::string& pass : passes_of_row(table, out)) {
    words.push_back("pass=" + pass);
    out.add(words);
    words.pop_back();
  }
}

}  // namespace

bool read_size_table(const Sheet& sheet, const ReadOptions& options, Collector& out) {
  std::vector<TableReader> tables = find_tables(sheet, is_size_header);
  for (TableReader& table : tables) {
    const Header& header = table.header();
    // The collector would refuse it too, but only after it had parsed that many.
    if (sheet.rows.size() > ProblemList::kMaxSize && table.count_distinct({"m", "n", "k"}) > ProblemList::kMaxSize)
      out.refuse(0, fmt::format("there are more than {} problems; split the file", ProblemList::kMaxSize));
    if (!header.has(kTypeColumn) && options.dtype.empty()) {
      out.note("the table has no dtype column, so f16 is assumed; --dtype gives another type");
    }
    if (has_gemm_columns(header) && is_blas_header(header)) {
      out.note("the table describes column-major BLAS calls, so m and n change places, as do the operands");
    }
    bool has_read_a_row = false;
    table.read_rows(out, [&] {
      read_size_row(table, options.dtype, out);
      has_read_a_row = true;
    });
    if (has_read_a_row && !header.unread().empty()) out.note("columns not used: " + join(header.unread(), ", "));
  }
  return !tables.empty();
}

}  // namespace warptune::workloads
