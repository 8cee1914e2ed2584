// The CSV of cutlass_profiler, which has a row for each kernel on each problem.
#include <utility>

#include "client/cli/workloads/conv_columns.h"
#include "client/cli/workloads/readers.h"
#include "client/cli/workloads/text.h"
#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/problem/line.h"
#include "core/problem/problem.h"
#include "core/problem/words.h"

namespace warptune::workloads {
namespace {

struct CutlassTensor {
  std::string dtype;
  std::string layout;
};

bool is_cutlass_header(const Header& header) { return header.has({"OperationKind", "gemm_kind", "conv_kind"}); }

CutlassTensor cutlass_tensor(TableReader& table, ColumnNames names) {
  const std::string cell = table.text(names);
  const std::vector<std::string> parts = split_list(lower_case(cell), ":");
  if (parts.size() != 2) fail(Code::kInvalidArgument, "{} is '{}', not TYPE:LAYOUT", *names.begin(), cell);
  return {is_one_of(parts[0], {"fe4m3", "fe5m2"}) ? parts[0].substr(1) : parts[0], parts[1]};
}

BlasMatrix cutlass_matrix(TableReader& table, ColumnNames names, ColumnNames ld) {
  const CutlassTensor tensor = cutlass_tensor(table, names);
  if (!is_one_of(tensor.layout, {"row", "column"})) {
    fail(Code::kInvalidArgument, "{} has the layout {}, which no strides describe", *names.begin(), tensor.layout);
  }
  const std::optional<int64_t> stride = table.find_number(ld, kLargestNumber);
  return {tensor.dtype, tensor.layout == "row", stride == 0 ? std::nullopt : stride, std::nullopt};
}

bool cutlass_has_beta(TableReader& table) { return !factor_equals(table.find({"beta"}).value_or("0"), 0, "beta"); }

void append_cutlass_epilogue(TableReader& table, std::string_view addend, Words& words) {
  const bool has_alpha = !factor_equals(table.find({"alpha"}).value_or("1"), 1, "alpha");
  words.push_back(
      fmt::format("epilogue={}acc{}{}", has_alpha ? "alpha * " : "", addend.empty() ? "" : " + beta * ", addend));
}

Words cutlass_gemm_words(TableReader& table) {
  BlasProduct product;
  product.m = table.number({"m"});
  product.n = table.number({"n"});
  product.k = table.number({"k"});
  if (const int64_t batch = table.find_number({"batch_count"}).value_or(1); batch != 1) product.batch = batch;
  product.a = cutlass_matrix(table, {"A"}, {"lda"});
  product.b = cutlass_matrix(table, {"B"}, {"ldb"});
  product.d = cutlass_matrix(table, {"D", "C"}, {"ldd", "ldc"});
  if (cutlass_has_beta(table) && cutlass_tensor(table, {"C"}).dtype != "void") {
    product.c = cutlass_matrix(table, {"C"}, {"ldc"});
  }
  if (product.d.transposed) {  // A row-major D is the column-major output of the transposed product.
    std::swap(product.m, product.n);
    std::swap(product.a, product.b);
    for (BlasMatrix* matrix : {&product.a, &product.b, &product.d}) matrix->transposed = !matrix->transposed;
    if (product.c) product.c->transposed = !product.c->transposed;
  }
  Words words = gemm_words(product);
  append_cutlass_epilogue(table, product.c ? "c" : "", words);
  return words;
}

/// The profiler lets its user set the output's size to any other.
void check_cutlass_output_size(TableReader& table, const Words& words) {
  const v1::Problem problem = read_words(words);
  const v1::Tensor& y = problem.tensors(tensor_index(problem, "y"));
  const std::string_view letters = std::string_view("zpq").substr(5 - y.shape_size());
  for (int axis = 0; axis < std::ssize(letters); ++axis) {
    const std::optional<int64_t> stated = table.find_number({letters.substr(axis, 1)});
    if (stated && *stated != y.shape(axis + 1)) {
      fail(Code::kInvalidArgument, "{} is {}, but the other sizes make it {}", letters[axis], *stated,
           y.shape(axis + 1));
    }
  }
}

Words cutlass_conv_words(TableReader& table) {
  if (lower_case(table.find({"conv_mode"}).value_or("cross")) != "cross") {
    fail(Code::kInvalidArgument, "conv_mode is not cross, and warptune does not flip filters");
  }
  Words words = conv_geometry_words(table);
  const std::string pass = lower_case(table.text({"conv_kind"}));
  words.push_back("pass=" + pass);
  const char output = pass == "dgrad" ? 'x' : pass == "wgrad" ? 'w' : 'y';
  const char operand = output == 'x' ? 'w' : 'x';
  for (const auto& [name, column] : {std::pair{'x', "Activation"}, {'w', "Filter"}, {'y', "Output"}}) {
    const CutlassTensor tensor = cutlass_tensor(table, {column});
    if (!is_one_of(tensor.layout, {"nhwc", "ndhwc"})) {
      fail(Code::kInvalidArgument, "{} has the layout {}, and only nhwc and ndhwc are read", column, tensor.layout);
    }
    const std::string dtype = tensor.dtype == "tf32" ? "f32" : tensor.dtype;
    words.push_back(fmt::format("{}.dtype={}", name, dtype));
    if (name == operand) append_dtype(tensor.dtype, words);
    if (name == output && cutlass_has_beta(table)) words.push_back("source.dtype=" + dtype);
  }
  append_cutlass_epilogue(table, cutlass_has_beta(table) ? "source" : "", words);
  check_cutlass_output_size(table, words);
  return words;
}

}  // namespace

bool read_cutlass_csv(const Sheet& sheet, Collector& out) {
  std::vector<TableReader> tables = find_tables(sheet, is_cutlass_header);
  for (TableReader& table : tables) {
    table.read_rows(out, [&] {
      const char* usual_kind = table.header().has({"conv_kind"}) ? "conv2d" : "gemm";
      const std::string kind = lower_case(table.find({"OperationKind"}).value_or(usual_kind));
      if (!is_one_of(kind, {"gemm", "conv2d", "conv3d"})) {
        fail(Code::kInvalidArgument, "the operation is {}, and only gemm, conv2d and conv3d are tuned", kind);
      }
      out.add(kind == "gemm" ? cutlass_gemm_words(table) : cutlass_conv_words(table));
    });
  }
  return !tables.empty();
}

}  // namespace warptune::workloads
