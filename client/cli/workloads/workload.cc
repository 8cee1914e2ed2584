#include "client/cli/workloads/workload.h"

#include <algorithm>
#include <utility>

#include "client/cli/workloads/readers.h"
#include "client/cli/workloads/text.h"
#include "core/base/encoding.h"
#include "core/base/error_context.h"
#include "core/problem/operation.h"
#include "core/problem/problem_file.h"
#include "core/problem/words.h"

namespace warptune::workloads {
namespace {

enum class Format { kProblemLines, kModel, kSizeTable, kRecords };

std::string decoded(std::string_view bytes) {
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xD0\xCF\x11\xE0")) {
    fail(Code::kInvalidArgument, "this is a workbook or an archive, not text; save the sheet as CSV");
  }
  if (bytes.starts_with("\x1F\x8B")) fail(Code::kInvalidArgument, "this is compressed; pipe it through zcat into -f -");
  const std::string text = to_utf8(bytes);
  check_line_count(text);
  return half_width(plain_punctuation(text));
}

/// The words of the first line that is neither blank nor a comment.
std::vector<std::string_view> opening_words(std::string_view text) {
  for (const std::string_view line : split_lines(text)) {
    if (!is_blank_or_comment(line)) return split_at_blanks(line);
  }
  return {};
}

bool names_operation(std::string_view word) {
  try {
    operation_named(word);
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::optional<Format> read_any_sheet(std::string_view text, const ReadOptions& options, Collector& out) {
  for (const char separator : {',', ';', '\t', '|', ':', ' '}) {
    const Sheet sheet = read_csv(text, separator);
    if (read_tunableop(sheet, out) || read_cutlass_csv(sheet, out)) return Format::kRecords;
    if (read_size_table(sheet, options, out)) return Format::kSizeTable;
  }
  return std::nullopt;
}

/// NumPy writes a table's header as a comment. This blanks the # of the last one above `first_word`.
std::string with_header_uncommented(std::string_view text, std::string_view first_word) {
  std::string copy(text);
  const size_t mark = text.substr(0, first_word.data() - text.data()).rfind('#');
  if (mark != std::string_view::npos) copy[mark] = ' ';
  return copy;
}

Format read_any_format(std::string_view text, const ReadOptions& options, Collector& out) {
  const std::vector<std::string_view> opening = opening_words(text);
  if (opening.size() > 1 && names_operation(opening[0]) && contains(opening[1], "=")) return Format::kProblemLines;

  if (read_cublaslt_log(text, out) || read_miopen_commands(text, out)) return Format::kRecords;
  if (read_model_config(text, options, out)) return Format::kModel;
  if (const auto format = read_any_sheet(text, options, out)) return *format;
  // These are problem lines with a mistake in the first, which their parser will name.
  if (contains(text, "=") || names_operation(opening[0])) return Format::kProblemLines;
  if (const auto format = read_any_sheet(with_header_uncommented(text, opening[0]), options, out)) return *format;
  out.refuse(0,
             "the format is not known. A table needs a header that names m, n and k, or n, c, k, h, w, r and s; "
             "a problem looks like: gemm m=16 n=4096 k=4096 dtype=bf16");
}

}  // namespace

Workload read_workload(std::string_view bytes, std::string_view file_name, const ReadOptions& options) {
  Collector out{std::string(file_name)};
  const std::string text = with_context(file_name, [&] { return decoded(bytes); });
  if (opening_words(text).empty()) return {};
  const Format format = read_any_format(text, options, out);
  if (format != Format::kModel && (!options.tokens.empty() || options.tp)) {
    out.refuse(0, "--tokens and --tp are for a model's config.json, which this is not; leave them out");
  }
  if (format != Format::kModel && format != Format::kSizeTable && !options.dtype.empty()) {
    out.refuse(0, "--dtype is for a table of sizes or a config.json, and this file states its types; leave it out");
  }
  if (format == Format::kProblemLines) return {parse_problem_file(bytes, file_name), {}, true};
  Workload workload = std::move(out).finish();
  if (workload.complete && workload.problems.empty()) {
    fail(Code::kInvalidArgument, "{}: there is a header, but no row under it", file_name);
  }
  return workload;
}

}  // namespace warptune::workloads
