// PyTorch TunableOp's results and untuned lists: rows that start like GemmTunableOp_Half_TN,tn_M_N_K_ld_A_B_C.
#include <algorithm>

#include "client/cli/workloads/blas.h"
#include "client/cli/workloads/readers.h"
#include "client/cli/workloads/text.h"
#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/problem/fields.h"
#include "core/problem/words.h"

namespace warptune::workloads {
namespace {

/// The parts of a name that underscores join, in lower case.
class NameParts {
 public:
  explicit NameParts(const std::string& name) : name_(name), parts_(split_list(lower_case(name), "_")) {}

  bool skip(std::string_view part) {
    const bool found = next_ < parts_.size() && parts_[next_] == part;
    next_ += found ? 1 : 0;
    return found;
  }

  void expect(std::string_view part) {
    if (!skip(part)) refuse();
  }

  void expect_end() const {
    if (next_ < parts_.size()) refuse();
  }

  std::string take() {
    if (next_ == parts_.size()) refuse();
    return parts_[next_++];
  }

  int64_t take_number(std::string_view what, int64_t limit = kLargestExtent) {
    const std::string part = take();
    if (!is_digits(part)) refuse();
    return parse_count(part, what, limit);
  }

  /// A problem takes PyTorch's names of types as they are.
  std::string take_dtype() {
    std::string name = take();
    if (name.starts_with("float8") || name.starts_with("float4")) name += "_" + take();
    if (is_one_of(name, {"half", "bfloat16", "float", "tf32", "double", "float8_e4m3fn", "float8_e5m2"})) return name;
    fail(Code::kInvalidArgument, "warptune has no type like {}", name);
  }

  [[noreturn]] void refuse() const {
    fail(Code::kInvalidArgument, "'{}' is not in the form that PyTorch's TunableOp writes", name_);
  }

 private:
  std::string name_;
  std::vector<std::string> parts_;
  size_t next_ = 0;
};

bool is_tunableop_row(const SheetRow& row) {
  const std::string operation = lower_case(row.cells[0]);
  return row.cells.size() >= 2 && contains(operation, "tunableop_") &&
         operation.find_first_of(" ,;\t|") == std::string::npos;
}

/// The rw_R_bias_TYPE that ends a scaled product's parameters.
void append_scaled_epilogue(NameParts& parameters, Words& words) {
  parameters.expect("rw");
  const bool rowwise = parameters.take_number("rw", 1) == 1;
  std::string epilogue = rowwise ? "epilogue=acc * row[i] * col[j]" : "epilogue=acc * a_scale[] * b_scale[]";
  if (parameters.skip("bias") && !parameters.skip("none")) {
    epilogue += " + bias[j]";
    words.push_back("bias.dtype=" + parameters.take_dtype());
  }
  words.push_back(epilogue);
}

void read_tunableop_row(const SheetRow& row, Collector& out) {
  if (!is_tunableop_row(row)) fail(Code::kInvalidArgument, "the row is neither a validator nor a TunableOp record");
  NameParts operation(row.cells[0]), parameters(row.cells[1]);
  const std::string kind = operation.take();
  const bool scaled = kind == "scaledgemmtunableop", batched = kind == "gemmstridedbatchedtunableop";
  const bool biased = kind == "gemmandbiastunableop";
  if (!scaled && !batched && !biased && kind != "gemmtunableop") operation.refuse();

  BlasProduct product;
  product.a.dtype = operation.take_dtype();
  product.b.dtype = scaled ? operation.take_dtype() : product.a.dtype;
  product.d.dtype = scaled ? operation.take_dtype() : product.a.dtype;
  const std::string transposes = parameters.take();
  if (transposes.size() != 2) parameters.refuse();
  if (!operation.skip(transposes)) {
    fail(Code::kInvalidArgument, "{} and {} differ in their transposes", row.cells[0], row.cells[1]);
  }
  product.a.transposed = parse_transpose(transposes.substr(0, 1), "transa");
  product.b.transposed = parse_transpose(transposes.substr(1), "transb");
  product.m = parameters.take_number("M");
  product.n = parameters.take_number("N");
  product.k = parameters.take_number("K");
  if (batched) {
    parameters.expect("b");
    product.batch = parameters.take_number("the batch");
  }
  if (parameters.skip("ld")) {
    for (BlasMatrix* matrix : {&product.a, &product.b, &product.d}) {
      matrix->ld = parameters.take_number("ld", kLargestNumber);
    }
  }
  Words words = gemm_words(product);
  if (biased) words.emplace_back("epilogue=acc + bias[j]");
  if (scaled) append_scaled_epilogue(parameters, words);
  parameters.expect_end();
  out.add(words);
}

bool is_validator_row(const SheetRow& row) { return row.cells.size() >= 2 && lower_case(row.cells[0]) == "validator"; }

}  // namespace

bool read_tunableop(const Sheet& sheet, Collector& out) {
  // A spreadsheet may have put empty columns before the first.
  std::vector<SheetRow> rows = sheet.rows;
  for (SheetRow& row : rows)
    row.cells.erase(row.cells.begin(), std::ranges::find_if_not(row.cells, &std::string::empty));
  if (std::ranges::none_of(rows, is_tunableop_row) && std::ranges::none_of(rows, is_validator_row)) return false;
  for (const SheetRow& row : rows) {
    if (!is_validator_row(row)) out.record(row.line, [&] { read_tunableop_row(row, out); });
  }
  const auto is_batched = [](const SheetRow& row) { return contains(lower_case(row.cells[0]), "stridedbatched"); };
  if (std::ranges::any_of(rows, is_batched)) {
    out.note("TunableOp records no batch strides, so they are inferred from the leading dimensions");
  }
  return true;
}

}  // namespace warptune::workloads
