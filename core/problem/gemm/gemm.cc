// d[z,i,j] = sum over k of a[z,i,k] * b[z,k,j].
#include <numeric>

#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/expr/expr.h"
#include "core/problem/gemm/packing.h"
#include "core/problem/layout.h"
#include "core/problem/operation.h"
#include "core/problem/problem.h"
#include "core/problem/words.h"

namespace warptune {
namespace {

LayoutWord matrix_layout(const v1::Tensor& matrix, bool column_major) {
  const int64_t rows = matrix.shape(matrix.shape_size() - 2);
  const int64_t columns = matrix.shape(matrix.shape_size() - 1);
  std::vector<int64_t> strides = {column_major ? 1 : columns, column_major ? rows : 1};
  if (matrix.shape_size() == 3) strides.insert(strides.begin(), rows * columns);
  return {matrix.name() + (column_major ? "=col" : "=row"), matrix.name(), strides};
}

void read_parts(const Fields& fields, v1::Gemm& gemm) {
  const std::optional<std::string> text = fields.find("parts");
  if (!text) return;
  if (gemm.has_hidden() || asks_for_acc2(fields))
    fail(Code::kInvalidArgument, "parts= does not go with hidden= or acc2; make those products another problem");
  for (const std::string& part : split_list(*text, "xX")) gemm.add_parts(parse_count(part, "each of parts", gemm.n()));
  const auto& parts = gemm.parts();
  if (parts.size() < 2 || parts.size() > 3 || std::ranges::count(parts, 0) > 0 ||
      std::reduce(parts.begin(), parts.end()) != gemm.n()) {
    fail(Code::kInvalidArgument,
         "parts={} must be two or three widths above 0 that add up to n={}, as in n=6144 parts=4096x1024x1024", *text,
         gemm.n());
  }
}

std::vector<LayoutWord> read_gemm(const Fields& fields, v1::Problem& problem) {
  constexpr std::string_view kRemedy = "a gemm needs m=, n= and k=";
  v1::Gemm& gemm = *problem.mutable_gemm();
  gemm.set_m(fields.required_extent("m", kRemedy));
  gemm.set_n(fields.required_extent("n", kRemedy));
  gemm.set_k(fields.required_extent("k", kRemedy));
  if (const auto batch = fields.find_extent("batch")) gemm.set_batch(*batch);
  if (const auto hidden = fields.find_extent("hidden")) gemm.set_hidden(*hidden);
  read_parts(fields, gemm);
  if (const auto packing = read_packing(fields, {"batch", "hidden", "parts", "b", "b2"}))
    *gemm.mutable_packing() = *packing;

  std::vector<LayoutWord> layouts;
  const auto add_matrix = [&](const char* name, int64_t rows, int64_t columns) {
    if (gemm.has_packing() && name[0] == 'b') {
      add_operand(problem, name, PackedShape(gemm).words);
      return;
    }
    const v1::Tensor& matrix = add_operand(
        problem, name, gemm.has_batch() ? std::vector{gemm.batch(), rows, columns} : std::vector{rows, columns});
    const std::optional<std::string> typed = fields.find(name);
    if (!typed) return;
    const std::string layout = lower_case(*typed);
    if (layout != "row" && layout != "col") {
      fail(Code::kInvalidArgument, "unknown layout '{1}'; write {0}=row, {0}=col or {0}.strides=", name, *typed);
    }
    layouts.push_back(matrix_layout(matrix, layout == "col"));
  };
  add_matrix("a", gemm.m(), gemm.k());
  add_matrix("b", gemm.k(), !gemm.parts().empty() ? gemm.parts(0) : gemm.has_hidden() ? gemm.hidden() : gemm.n());
  add_matrix("d", gemm.m(), gemm.n());
  if (gemm.has_hidden() || asks_for_acc2(fields)) {
    add_matrix("b2", gemm.has_hidden() ? gemm.hidden() : gemm.k(), gemm.n());
  } else if (!gemm.parts().empty()) {
    add_matrix("b2", gemm.k(), gemm.parts(1));
  } else if (fields.find("b2")) {
    fail(Code::kInvalidArgument, "b2 belongs to a second product; add hidden= or parts=, or use acc2 in the epilogue");
  }
  if (gemm.parts_size() == 3) {
    add_matrix("b3", gemm.k(), gemm.parts(2));
  } else if (fields.find("b3")) {
    fail(Code::kInvalidArgument, "b3 is the third part of the right operand; give parts= three widths");
  }
  return layouts;
}

std::vector<std::string> gemm_size_words(const v1::Problem& problem) {
  const v1::Gemm& gemm = problem.gemm();
  std::vector<std::string> words = {fmt::format("m={}", gemm.m()), fmt::format("n={}", gemm.n()),
                                    fmt::format("k={}", gemm.k())};
  if (gemm.has_batch()) words.insert(words.begin(), fmt::format("batch={}", gemm.batch()));
  if (gemm.has_hidden()) words.push_back(fmt::format("hidden={}", gemm.hidden()));
  if (!gemm.parts().empty()) words.push_back("parts=" + format_extents({gemm.parts().begin(), gemm.parts().end()}));
  std::ranges::move(packing_words(problem), std::back_inserter(words));
  return words;
}

std::vector<LayoutWord> gemm_layout_words(const v1::Problem& problem) {
  std::vector<LayoutWord> words(2 + right_operands_of(problem).size());
  for (int index = 0; LayoutWord & word : words) word = matrix_layout(problem.tensors(index++), true);
  return words;
}

std::vector<std::string> gemm_coordinates(const v1::Problem& problem) {
  if (problem.gemm().has_batch()) return {"z", "i", "j"};
  return {"i", "j"};
}

double gemm_flops(const v1::Problem& problem) {
  const v1::Gemm& gemm = problem.gemm();
  const int64_t weights = gemm.has_hidden() ? gemm.hidden() * (gemm.k() + gemm.n()) : gemm.k() * gemm.n();
  const int64_t rows = gemm.m() * (gemm.has_batch() ? gemm.batch() : 1);
  return (is_gated(form_of(problem)) ? 4 : 2) * static_cast<double>(rows) * static_cast<double>(weights);
}

Form gemm_form(const v1::Problem& problem) {
  if (problem.gemm().has_hidden()) return Form::kGemmChain;
  if (!problem.gemm().parts().empty()) return Form::kJoined;
  const bool has_second = expr::uses_name(problem.epilogue(), "acc2");
  if (problem.gemm().has_packing()) return has_second ? Form::kPackedGated : Form::kPacked;
  return has_second ? Form::kGated : Form::kGemm;
}

NamedSizes gemm_sizes(const v1::Problem& problem) {
  const v1::Gemm& gemm = problem.gemm();
  NamedSizes sizes = {
      {"m", gemm.m()}, {"n", gemm.n()}, {"k", gemm.k()}, {"batch", gemm.has_batch() ? gemm.batch() : 1}};
  if (gemm.has_hidden()) sizes.emplace_back("hidden", gemm.hidden());
  return sizes;
}

SizePoint gemm_size_point(const v1::Problem& problem) {
  constexpr int64_t kSmallTile = 32;   // Extents that lie within one tile are much alike.
  constexpr float kSumWeight = 0.35F;  // The length of a sum does not change how many tiles there are.
  const v1::Gemm& gemm = problem.gemm();
  SizePoint point{"gemm" + join(packing_words(problem), " "),
                  {log_size(gemm.m() + kSmallTile), log_size(gemm.n() + kSmallTile), kSumWeight * log_size(gemm.k())}};
  if (gemm.has_batch()) point.position.push_back(log_size(gemm.batch()));
  if (gemm.has_hidden()) point.position.push_back(log_size(gemm.hidden() + kSmallTile));
  return point;
}

}  // namespace

const Operation& gemm_operation() {
  static const Operation kGemm = {
      .name = "gemm",
      .kind = v1::Problem::kGemm,
      .form = gemm_form,
      .operands = {{OperandRole::kLeft},
                   {OperandRole::kRight},
                   {OperandRole::kOutput},
                   {OperandRole::kSecondRight,
                    [](const v1::Problem& problem) {
                      return gemm_form(problem) != Form::kGemm && gemm_form(problem) != Form::kPacked;
                    }},
                   {OperandRole::kThirdRight,
                    [](const v1::Problem& problem) { return problem.gemm().parts_size() == 3; }}},
      .keys = {"m", "n", "k", "batch", "hidden", "parts", "a", "b", "d", "b2", "b3", "math", "activation", "packed",
               "group", "scales", "zeros", "transposed", "activations"},
      .reserved_coordinates = {"z", "i", "j"},
      .read = read_gemm,
      .size_words = gemm_size_words,
      .layout_words = gemm_layout_words,
      .check_types =
          [](const v1::Problem& problem) {
            (problem.gemm().has_packing() ? check_packed_tensors : check_product_types)(problem);
          },
      .coordinates = gemm_coordinates,
      .longest_sum = [](const v1::Problem& problem) { return std::max(problem.gemm().k(), problem.gemm().hidden()); },
      .flops = gemm_flops,
      .sizes = gemm_sizes,
      .size_point = gemm_size_point,
  };
  return kGemm;
}

}  // namespace warptune
