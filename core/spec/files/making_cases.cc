#include "core/spec/files/making_cases.h"

#include <algorithm>
#include <iterator>
#include <nlohmann/json.hpp>
#include <random>
#include <sstream>

#include "core/base/error_context.h"
#include "core/base/files.h"
#include "core/base/paths.h"
#include "core/problem/dtype.h"
#include "core/problem/layout.h"
#include "core/problem/problem.h"
#include "core/spec/cases.h"
#include "core/spec/definition.h"
#include "core/spec/elements.h"
#include "core/spec/limits.h"
#include "core/spec/npy.h"
#include "core/spec/tensors.h"

namespace warptune::spec {
namespace {

using Arrays = std::map<std::string, Array>;

Array array_in(const std::string& bytes, const v1::Tensor& tensor) {
  Array array = converted(read_npy(bytes), tensor.dtype());
  check_file_shape(array.shape.empty() ? std::vector<int64_t>{1} : array.shape, tensor);
  array.shape = shape_of(tensor);
  return array;
}

/// Halving keeps the signs, the order and the ties, on which a kernel may rely.
void halve(Array& array) {
  if (is_integer(array.dtype)) return;
  for (size_t at = 0; at < array.elements.size(); at += dtype_bytes(array.dtype))
    store_element(array.dtype, load_element(array.dtype, &array.elements[at]) / 2, &array.elements[at]);
}

nlohmann::json json_of(const Value& value) {
  return value.is_integer()  ? nlohmann::json(value.integer())
         : value.is_number() ? nlohmann::json(value.real())
                             : nlohmann::json(value.text());
}

/// For a problem in one layout.
class CaseMaker {
 public:
  CaseMaker(Spec& spec, v1::Problem problem, std::string layout, const Answerer& answer)
      : spec_(spec), problem_(std::move(problem)), layout_(std::move(layout)), answer_(answer) {}

  void add_to(v1::Custom& custom) {
    *custom.add_cases() = case_of(inputs(0), problem_);
    if (taken_.empty()) return;
    const Arrays others = inputs(std::random_device()() | 1);
    *custom.add_cases() = case_of(others, problem_);
    for (v1::Problem& other : with_other_scalars(problem_)) {
      bool differs = false;
      for (int index = 0;
           v1::Kernel::Scalar & scalar : *other.mutable_custom()->mutable_definition()->mutable_scalars()) {
        const double usual = kernel_.scalars(index++).value();
        if (!taken_.contains(scalar.name())) scalar.set_value(usual);
        differs |= scalar.value() != usual;
      }
      if (differs) *custom.add_cases() = case_of(others, other);
    }
  }

 private:
  /// Seed 0 gives the usual data. With no function, the server makes all but the samples.
  [[nodiscard]] Arrays inputs(uint64_t wanted_seed) const {
    Arrays arrays;
    for (int index = 0; index < kernel_.buffers_size(); ++index) {
      const v1::Kernel::Buffer& buffer = kernel_.buffers(index);
      if (!starts_with_data(buffer) || (!spec_.function && !buffer.data().is_sample())) continue;
      const uint64_t seed = taken_.contains(buffer.name()) ? wanted_seed : 0;
      const v1::Tensor tensor = densely(problem_.tensors(index));
      if (std::cmp_greater(span_bytes(tensor), kLargestData))
        fail(Code::kInvalidArgument, "{} has more than {} GiB, too much to send", buffer.name(), kLargestData >> 30);
      Array& array = arrays[buffer.name()] = {tensor.dtype(), shape_of(tensor), ""};
      if (buffer.data().is_sample()) {
        const std::string bytes = read_beside(spec_, spec_.samples.at(buffer.name()), kLargestData);
        array = with_context(buffer.name(), [&] { return array_in(bytes, tensor); });
      } else if (buffer.data().has_artifact()) {
        array.elements = spec_.artifacts.at(buffer.data().artifact());
      } else {
        const std::string period =
            generate_elements(tensor.dtype(), buffer.data(), element_count(tensor), seed << 8 | index);
        while (std::ssize(array.elements) < span_bytes(tensor)) array.elements += period;
        array.elements.resize(span_bytes(tensor));
        continue;
      }
      if (seed != 0) halve(array);
    }
    return arrays;
  }

  v1::Case case_of(const Arrays& inputs, const v1::Problem& with_scalars) {
    v1::Case made;
    made.set_layout(layout_);
    for (const auto& [name, array] : inputs)
      (*made.mutable_data())[name].set_artifact(add_artifact(spec_, array.elements));
    for (const v1::Kernel::Scalar& scalar : with_scalars.custom().definition().scalars())
      (*made.mutable_scalars())[scalar.name()] = scalar.value();
    if (spec_.function) add_expected(inputs, made);
    return made;
  }

  void add_expected(const Arrays& inputs, v1::Case& made) {
    const TemporaryFolder folder(cache_path());
    const auto write = [&](const std::string& name, std::string_view bytes) {
      if (const std::error_code error = write_atomically(folder.path() / name, bytes))
        fail(Code::kResourceExhausted, "cannot write in {}: {}", folder.path().string(), error.message());
    };
    nlohmann::json question = {{"file", spec_.function->file.string()}, {"function", spec_.function->name},
                               {"tensors", nlohmann::json::object()},   {"values", nlohmann::json::object()},
                               {"outputs", nlohmann::json::array()},    {"written", nlohmann::json::array()},
                               {"is_usual_data", taken_.empty()}};
    for (const auto& [name, value] : names_in_layout(problem_, layout_)) question["values"][name] = json_of(value);
    for (const v1::Kernel::Scalar& scalar : kernel_.scalars()) {
      const double value = made.scalars().at(scalar.name());
      question["values"][scalar.name()] =
          json_of(scalar.has_range() ? Value{static_cast<int64_t>(value)} : Value{value});
    }
    for (const auto& [name, array] : inputs) {
      // NumPy has no narrow float but f16.
      const bool is_widened = format_of(array.dtype).largest_code != 0 && array.dtype != v1::DATA_TYPE_F16;
      write(name, is_widened ? converted(array, v1::DATA_TYPE_F32).elements : array.elements);
      question["tensors"][name] = {{"type", dtype_name(is_widened ? v1::DATA_TYPE_F32 : array.dtype)},
                                   {"shape", array.shape}};
    }
    for (const v1::Kernel::Buffer& buffer : kernel_.buffers()) {
      if (is_from_function(kernel_, buffer)) question["outputs"].push_back(buffer.name());
      if (is_output(buffer)) question["written"].push_back(buffer.name());
    }
    if (question["outputs"].empty())
      fail(Code::kInvalidArgument,
           "every output is ignored or has a reference of its own, so the function checks nothing");
    write("question.json", question.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));

    answer_(folder.path());
    std::istringstream names(read_beside(spec_, folder.path() / "taken.txt", kLargestSpec));
    taken_ = {std::istream_iterator<std::string>(names), {}};
    for (const std::string name : question["outputs"]) {
      Array array = with_context("the reference's " + name, [&] {
        return array_in(read_beside(spec_, folder.path() / (name + ".npy"), 8 * kLargestData),
                        problem_.tensors(tensor_index(problem_, name)));
      });
      (*made.mutable_expected())[name].set_artifact(add_artifact(spec_, std::move(array.elements)));
    }
  }

  Spec& spec_;
  const v1::Problem problem_;
  const v1::Kernel& kernel_ = problem_.custom().definition();
  const std::string layout_;
  const Answerer& answer_;
  /// The arguments that the function takes. It may know the others from elsewhere, so those never change.
  std::set<std::string> taken_;
};

}  // namespace

void add_cases(Spec& spec, v1::Problem& problem, const Answerer& answer) {
  if (!needs_cases(problem.custom().definition())) return;
  for (const std::string& layout : layouts_of(problem.custom().definition())) {
    // A layout with no valid tensors is one that a constraint rules out, or whose configurations will fail.
    if (auto laid_out = try_or_default([&] { return std::optional(in_layout(problem, layout)); }))
      CaseMaker(spec, std::move(*laid_out), layout, answer).add_to(*problem.mutable_custom());
  }
}

}  // namespace warptune::spec
