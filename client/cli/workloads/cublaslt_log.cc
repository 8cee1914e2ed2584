// The Trace lines that CUBLASLT_LOG_LEVEL=2 prints among a program's own output, and hipBLASLt's like them.
#include <algorithm>
#include <map>
#include <utility>

#include "client/cli/workloads/blas.h"
#include "client/cli/workloads/readers.h"
#include "client/cli/workloads/text.h"
#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/problem/dtype.h"
#include "core/problem/fields.h"
#include "core/problem/words.h"

namespace warptune::workloads {
namespace {

/// KEY=VALUE words in lower case. A value in brackets is kept as text, without them.
class LogPairs {
 public:
  LogPairs(std::string_view text, std::string_view owner) : owner_(owner) {
    for (text = trimmed(text); contains(text, "=");) {
      const std::string_view before = text.substr(0, text.find('='));
      text.remove_prefix(before.size() + 1);
      const size_t length = value_length(text);
      pairs_.emplace(before.substr(before.find_last_of(" \t") + 1),
                     text.starts_with('[') ? text.substr(1, length - 2) : text.substr(0, length));
      text.remove_prefix(length);
    }
  }

  /// Removes the pair.
  std::optional<std::string> take(std::string_view key) {
    auto node = pairs_.extract(lower_case(key));
    return node ? std::optional(std::move(node.mapped())) : std::nullopt;
  }

  std::string require(std::string_view key) {
    const std::optional<std::string> value = take(key);
    if (!value) fail(Code::kInvalidArgument, "{} has no {}; the line may be cut short", owner_, key);
    return *value;
  }

  /// Whether there is such a pointer, and it is not null.
  bool take_pointer(std::string_view key) { return !is_one_of(take(key).value_or("0"), {"0", "0x0", "(nil)"}); }

  [[nodiscard]] const std::map<std::string, std::string>& rest() const { return pairs_; }

 private:
  static size_t value_length(std::string_view text) {
    if (!text.starts_with('[')) return std::min(text.find_first_of(" \t"), text.size());
    int depth = 0;
    for (size_t at = 0; at < text.size(); ++at) {
      depth += text[at] == '[' ? 1 : text[at] == ']' ? -1 : 0;
      if (depth == 0) return at + 1;
    }
    fail(Code::kInvalidArgument, "a [ is never closed; the line may be cut short");
  }

  std::string owner_;
  std::map<std::string, std::string> pairs_;
};

struct LoggedMatrix {
  BlasMatrix matrix;
  int64_t rows = 0;  ///< The rows and columns are counted after any transpose.
  int64_t columns = 0;
  int64_t batch = 1;
};

std::string logged_dtype(const std::string& name) {
  static const std::map<std::string, std::string> kTypes = {
      {"r_16f", "f16"},      {"r_16bf", "bf16"},    {"r_32f", "f32"}, {"r_64f", "f64"},
      {"r_8f_e4m3", "e4m3"}, {"r_8f_e5m2", "e5m2"}, {"r_8i", "i8"},   {"r_32i", "i32"}};
  const auto found = kTypes.find(name);
  if (found == kTypes.end()) fail(Code::kInvalidArgument, "warptune has no type like {}", name);
  return found->second;
}

LoggedMatrix logged_matrix(LogPairs& call, std::string_view key, bool transposed) {
  LogPairs layout(call.require(key), key);
  const auto either = [&](std::string_view cuda, std::string_view hip, const char* absent) {
    return layout.take(cuda).value_or(layout.take(hip).value_or(absent));
  };
  const std::string order = layout.take("order").value_or("order_col");
  if (!is_one_of(order, {"order_col", "order_row"})) {
    fail(Code::kInvalidArgument, "{} is in {}, which no strides describe", key, order);
  }
  LoggedMatrix logged;
  logged.matrix = {logged_dtype(layout.require("type")), transposed != (order == "order_row"),
                   parse_count(layout.require("ld"), "ld", kLargestNumber),
                   parse_count(either("stridedBatchOffset", "batch_stride", "0"), "the batch stride", kLargestNumber)};
  logged.rows = parse_count(layout.require("rows"), "rows", kLargestExtent);
  logged.columns = parse_count(layout.require("cols"), "cols", kLargestExtent);
  logged.batch = parse_count(either("batchCount", "batch_count", "1"), "the batch", kLargestExtent);
  if (transposed) std::swap(logged.rows, logged.columns);
  if (!layout.rest().empty()) {
    fail(Code::kInvalidArgument, "{} has the key {}, whose meaning is not known", key, layout.rest().begin()->first);
  }
  return logged;
}

BlasProduct logged_product(LogPairs& call, LogPairs& compute, Collector& out) {
  const std::string beta = call.require("beta");
  const LoggedMatrix a = logged_matrix(call, "Adesc", parse_transpose(compute.take("transa").value_or("n"), "transa"));
  const LoggedMatrix b = logged_matrix(call, "Bdesc", parse_transpose(compute.take("transb").value_or("n"), "transb"));
  const LoggedMatrix d = logged_matrix(call, "Ddesc", false);
  if (a.rows != d.rows || b.columns != d.columns || a.columns != b.rows) {
    fail(Code::kInvalidArgument, "a {}x{} matrix times a {}x{} one does not give Ddesc's {}x{}", a.rows, a.columns,
         b.rows, b.columns, d.rows, d.columns);
  }
  BlasProduct product{d.rows, d.columns, a.columns, std::nullopt, a.matrix, b.matrix, d.matrix, std::nullopt};
  if (d.batch != 1) product.batch = d.batch;

  if (call.take_pointer("C") && (beta == "?" || !factor_equals(beta, 0, "beta"))) {
    if (beta == "?") out.note("the log does not show beta, so the product is taken to add beta * c");
    product.c = logged_matrix(call, "Cdesc", parse_transpose(compute.take("transc").value_or("n"), "transc")).matrix;
  }
  const std::string math = compute.take("computeType").value_or("compute_32f");
  if (math.ends_with("_fast_tf32")) {
    if (product.a.dtype == "f32") product.a.dtype = "tf32";
  } else if (math.starts_with("compute_16f") || (contains(math, "_fast_") && product.a.dtype == "f32")) {
    out.note(fmt::format("{} asks for less precision than warptune's kernels keep", math));
  }
  return product;
}

/// The factor that the scale of cuBLASLt's matrix `name` adds to an epilogue. `vector` is that of an outer vector.
std::string logged_scale(LogPairs& compute, std::string_view name, std::string_view scalar, std::string_view vector) {
  const std::string mode = compute.take(fmt::format("{}ScaleMode", name)).value_or("scalar_32f");
  const bool is_vector = mode.ends_with("outer_vec_32f") && !vector.empty();
  if (!is_vector && !mode.ends_with("scalar_32f")) {
    fail(Code::kInvalidArgument, "{}ScaleMode={} scales block by block, which no epilogue expresses", name, mode);
  }
  if (!compute.take_pointer(fmt::format("{}ScalePointer", name))) return "";
  return fmt::format(" * {}", is_vector ? vector : scalar);
}

/// Returns the type that cuBLASLt gives a bias by default.
std::string logged_bias_dtype(const BlasProduct& product) {
  if (product.a.dtype == "i8") return product.d.dtype == "i32" ? "i32" : "f32";
  if (dtype_bytes(parse_dtype(product.b.dtype)) > 1) return product.d.dtype;
  return product.d.dtype == "f16" ? "f16" : "bf16";
}

void append_logged_epilogue(LogPairs& compute, const BlasProduct& product, Words& words) {
  std::string sum = "acc" + logged_scale(compute, "b", "a_scale[]", "row[i]");
  sum += logged_scale(compute, "a", "b_scale[]", "col[j]");
  const std::string c_scale = logged_scale(compute, "c", "c_scale[]", "");
  if (product.c) sum += " + beta * c" + c_scale;

  const std::string name = compute.take("epilogue").value_or("epilogue_default");
  const std::string kind = name.substr(name.find('_') + 1);
  if (!is_one_of(kind, {"default", "bias", "relu", "relu_bias", "gelu", "gelu_bias"})) {
    fail(Code::kInvalidArgument, "{} is none of the epilogues with a bias, a ReLU or a GELU and one output", name);
  }
  if (compute.take_pointer("amaxDPointer")) fail(Code::kInvalidArgument, "amaxDPointer asks for a second output");
  if (contains(compute.take("pointerMode").value_or(""), "vector")) {
    fail(Code::kInvalidArgument, "pointerMode makes alpha a vector; write the problem with acc * col[j] yourself");
  }
  const std::optional<std::string> bias_type = compute.take("biasDataType");
  if (kind.ends_with("bias")) {
    sum += " + bias[j]";
    words.push_back("bias.dtype=" + (bias_type ? logged_dtype(*bias_type) : logged_bias_dtype(product)));
  }
  const char* activation = kind.starts_with("relu") ? "relu" : kind.starts_with("gelu") ? "gelu_tanh" : "";
  words.push_back(fmt::format("epilogue={}({}){}", activation, sum, logged_scale(compute, "d", "d_scale[]", "")));
}

void read_logged_call(std::string_view pairs, Collector& out) {
  LogPairs call(pairs, "the call");
  LogPairs compute(call.require("computeDesc"), "computeDesc");
  const BlasProduct product = logged_product(call, compute, out);
  Words words = gemm_words(product);
  append_logged_epilogue(compute, product, words);
  words.emplace_back("count=1");
  out.add(words);
  for (const auto& [key, value] : compute.rest()) {
    if (is_one_of(key, {"scaletype", "biaspointer", "smcounttarget", "fastaccummode", "fastaccum"})) continue;
    out.note(fmt::format("computeDesc's {} is not read", key));
  }
}

/// What follows [Trace][cublasLtMatmul], if the line has that, or a name like cublasLtTSTMatmul.
std::optional<std::string_view> traced_pairs(std::string_view line) {
  const size_t start = line.find("[trace][");
  const size_t end = line.find(']', line.find("][", start) + 1);
  if (start == std::string_view::npos || end == std::string_view::npos) return std::nullopt;
  if (!line.substr(0, end).ends_with("matmul")) return std::nullopt;
  return line.substr(end + 1);
}

}  // namespace

bool read_cublaslt_log(std::string_view text, Collector& out) {
  const std::string lower = lower_case(text);
  if (!contains(lower, "][cublaslt][") && !contains(lower, "][hipblaslt][")) return false;
  const std::vector<std::string_view> lines = split_lines(lower);
  bool has_call = false;
  for (size_t index = 0; index < lines.size(); ++index) {
    const std::optional<std::string_view> first = traced_pairs(lines[index]);
    if (!first) continue;
    has_call = true;
    // A pasted log may be wrapped, with the later parts of a line indented.
    std::string pairs(*first);
    for (size_t next = index + 1; next < lines.size() && !contains(pairs, " beta="); ++next) {
      if (!lines[next].starts_with(' ') || contains(lines[next], "][")) break;
      pairs += lines[next];
    }
    out.record(index + 1, [&] { read_logged_call(pairs, out); });
  }
  if (!has_call) out.refuse(0, "this log has no Trace line of cublasLtMatmul; record it with CUBLASLT_LOG_LEVEL=2");
  return true;
}

}  // namespace warptune::workloads
