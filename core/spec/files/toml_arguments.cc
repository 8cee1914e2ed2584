#include "core/spec/files/toml_arguments.h"

#include "core/base/error_context.h"
#include "core/problem/dtype.h"
#include "core/spec/limits.h"
#include "core/spec/npy.h"

namespace warptune::spec {
namespace {

Keys operator+(Keys first, const Keys& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

const Keys kOfLayouts = {"shape", "strides"}, kOfMaps = {"box", "swizzle", "promotion"},
           kOfTolerances = {"rtol", "atol"};
const Keys kOfContents = {"access", "fill", "data", "sample", "reference", "symbol"};

/// A tensor is passed as its address, unless it has a box.
void refer_to_tensor(const Section& section, const std::string& tensor, v1::Kernel::Argument& argument) {
  if (section["box"] == nullptr) {
    section.refuse_any(kOfMaps, "with no box, " + section.word("name") + " is no tensor map");
    return argument.set_buffer(tensor);
  }
  v1::Kernel::Argument::TensorMap& map = *argument.mutable_tensor_map();
  map.set_buffer(tensor);
  section.add_formulas("box", *map.mutable_box());
  map.set_swizzle_bytes(section.formula("swizzle"));
  map.set_l2_promotion_bytes(section.formula("promotion"));
}

v1::Kernel::Data::Range range_of(const Section& section, std::string_view key) {
  const auto ends = section.items(key);
  if (ends.size() != (section["fill"] != nullptr ? 1U : 2U))
    fail(Code::kInvalidArgument, "give either range = [LOW, HIGH] or fill = NUMBER");
  v1::Kernel::Data::Range range;
  range.set_low(number_of(*ends.front()));
  range.set_high(number_of(*ends.back()));
  return range;
}

}  // namespace

std::optional<v1::Kernel::Argument> ArgumentReader::read(const toml::node& node) {
  return at_line(node, [&] {
    const Section section(node, kOfLayouts + kOfContents + kOfMaps + kOfTolerances +
                                    Keys{"name", "type", "value", "range", "scratch", "tensor", "fields"});
    const Argument argument = argument_of(section);
    return section.word("symbol", "0") != "0" ? std::nullopt : std::optional(argument);
  });
}

v1::Kernel::Argument ArgumentReader::argument_of(const Section& section) {
  const std::string name = section.word("name");
  if (name.empty()) fail(Code::kInvalidArgument, "the argument has no name; give it one");
  Argument argument;
  read_type(section, argument);
  if (section["scratch"] != nullptr || section["value"] != nullptr || section["fields"] != nullptr) {
    section.refuse_any(kOfLayouts + kOfContents + kOfMaps + kOfTolerances + Keys{"tensor"}, name + " is no tensor");
    if (section["fields"] != nullptr) {
      read_struct(section, argument);
    } else if (section["scratch"] != nullptr) {
      section.refuse_any({"range"}, name + " is no tensor");
      argument.set_scratch(section.formula("scratch"));
    } else {
      read_number(section, argument);
    }
  } else if (section["tensor"] != nullptr) {
    section.refuse_any(kOfContents + kOfTolerances + Keys{"range"}, name + " is only another view of a tensor");
    refer_to_tensor(section, section.word("tensor"), argument);
    if (!argument.has_tensor_map()) {
      section.refuse_any(kOfLayouts, "with no box, " + name + " is only an address");
      return argument;
    }
    section.add_formulas("shape", *argument.mutable_tensor_map()->mutable_shape());
    section.add_formulas("strides", *argument.mutable_tensor_map()->mutable_strides());
  } else if (!kernel_.reference_problem().empty()) {
    section.refuse_any(kOfLayouts + kOfContents + Keys{"range"}, "the reference problem describes " + name);
    if (section["rtol"] != nullptr || section["atol"] != nullptr) add_buffer(section);
    refer_to_tensor(section, name, argument);
  } else {
    read_buffer(section, argument);
    refer_to_tensor(section, name, argument);
  }
  return argument;
}

void ArgumentReader::read_type(const Section& section, Argument& argument) const {
  const std::string type = section.word("type");
  if (kernel_.sizes().contains(type) ||
      std::ranges::count(kernel_.parameters(), type, &v1::Kernel::Parameter::name) > 0) {
    argument.set_typed_by(type);
  } else if (section["type"] != nullptr) {
    argument.set_dtype(parse_dtype(type, NumberFormat::Use::kCustomKernels));
  }
}

void ArgumentReader::read_struct(const Section& section, Argument& argument) {
  section.refuse_any({"type", "value", "range", "scratch"}, section.word("name") + " is a struct");
  Argument::Struct& structure = *argument.mutable_structure();
  for (const toml::node* node : section.items("fields")) {
    std::optional<Argument> field = read(*node);
    if (!field) refuse_node(*node, "a symbol is no field; move it out of the struct");
    *structure.add_fields() = std::move(*field);
  }
}

void ArgumentReader::read_number(const Section& section, Argument& argument) {
  if (section["type"] == nullptr) fail(Code::kInvalidArgument, R"(a value needs a type, such as type = "i32")");
  const bool is_wide_float = argument.dtype() == v1::DATA_TYPE_F32 || argument.dtype() == v1::DATA_TYPE_F64;
  const bool may_be_given =
      section["value"]->is_number() && kernel_.reference_problem().empty() && argument.typed_by().empty();
  if (!may_be_given) section.refuse_any({"range"}, section.word("name") + " is a fixed value");
  if (!may_be_given || (!is_wide_float && section["range"] == nullptr))
    return argument.set_value(section.formula("value"));
  v1::Kernel::Scalar& scalar = *kernel_.add_scalars();
  scalar.set_name(section.word("name"));
  scalar.set_value(number_of(*section["value"]));
  if (section["range"] != nullptr) *scalar.mutable_range() = range_of(section, "range");
  argument.set_scalar(scalar.name());
}

v1::Kernel::Buffer& ArgumentReader::add_buffer(const Section& section) {
  Buffer& buffer = *kernel_.add_buffers();
  check_counts(kernel_);
  buffer.set_name(section.word("name"));
  if (section["rtol"] != nullptr) buffer.set_rtol(number_of(*section["rtol"]));
  if (section["atol"] != nullptr) buffer.set_atol(number_of(*section["atol"]));
  return buffer;
}

void ArgumentReader::read_buffer(const Section& section, Argument& argument) {
  const Keys accesses = {"in", "out", "inout", "partial"};
  const std::string reference = section.word("reference"),
                    access = section.word("access", reference.empty() ? "in" : "out");
  if (std::ranges::count(accesses, access) == 0)
    fail(Code::kInvalidArgument, "unknown access '{}'; {}", access, suggest(access, accesses));
  Buffer& buffer = add_buffer(section);
  buffer.set_access(static_cast<Buffer::Access>(std::ranges::find(accesses, access) - accesses.begin()));
  buffer.set_dtype(argument.dtype());
  buffer.set_typed_by(std::exchange(*argument.mutable_typed_by(), ""));
  buffer.set_is_symbol(section.word("symbol", "0") != "0");
  if (buffer.is_symbol()) section.refuse_any({"box", "strides"}, buffer.name() + " is a symbol");
  section.add_formulas("shape", *buffer.mutable_shape());
  section.add_formulas("strides", *buffer.mutable_strides());
  read_data(section, buffer);
  if (lower_case(reference).ends_with(".npy")) {
    *buffer.mutable_expected() = add_array(reference, buffer);
  } else if (!reference.empty()) {
    buffer.set_expression(reference);
  }
  const bool has_type = buffer.dtype() != v1::DATA_TYPE_UNSPECIFIED || !buffer.typed_by().empty();
  if (!has_type || (buffer.shape().empty() && section["shape"] == nullptr))
    fail(Code::kInvalidArgument, "{} needs a type, and a shape if it is a tensor or else a value", buffer.name());
}

void ArgumentReader::read_data(const Section& section, Buffer& buffer) {
  if (section["data"] != nullptr) {
    section.refuse_any({"range", "fill", "sample"}, buffer.name() + " has data");
    *buffer.mutable_data() = add_array(section.word("data"), buffer);
  } else if (section["sample"] != nullptr) {
    section.refuse_any({"range", "fill"}, buffer.name() + " has a sample");
    buffer.mutable_data()->set_is_sample(true);
    spec_.samples[buffer.name()] = section.word("sample");
  } else if (section["range"] != nullptr || section["fill"] != nullptr) {
    *buffer.mutable_data()->mutable_uniform() = range_of(section, section["range"] != nullptr ? "range" : "fill");
  }
}

v1::Kernel::Data ArgumentReader::add_array(const std::string& path, Buffer& buffer) {
  const std::string bytes = read_beside(spec_, path, kLargestData);
  return with_context(path, [&] {
    Array array = read_npy(bytes);
    if (buffer.dtype() == v1::DATA_TYPE_UNSPECIFIED) buffer.set_dtype(array.dtype);
    if (buffer.shape().empty()) {
      for (const int64_t extent : array.shape) buffer.add_shape(std::to_string(extent));
      if (array.shape.empty()) buffer.add_shape("1");
    }
    v1::Kernel::Data data;
    data.mutable_shape()->Add(array.shape.begin(), array.shape.end());
    data.set_artifact(add_artifact(spec_, converted(std::move(array), buffer.dtype()).elements));
    return data;
  });
}

}  // namespace warptune::spec
