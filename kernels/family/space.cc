#include "kernels/family/space.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "core/base/fail.h"

namespace warptune::kernels {
namespace {

std::string_view without_spaces(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

}  // namespace

Values parse_config(std::string_view config) {
  Values values;
  while (!config.empty()) {
    const std::string_view pair = without_spaces(config.substr(0, config.find(',')));
    config.remove_prefix(std::min(config.size() - 1, config.find(',')) + 1);
    if (pair.empty()) continue;
    const size_t equals = std::min(pair.find('='), pair.size() - 1);
    const std::string_view key = without_spaces(pair.substr(0, equals));
    const std::string_view digits = without_spaces(pair.substr(equals + 1));
    int64_t value = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    if (error != std::errc() || end != digits.end()) {
      fail(Code::kInvalidArgument, "'{}' in the configuration is not KEY=INTEGER; write it like tile_m=128", pair);
    }
    if (!values.emplace(key, value).second) {
      fail(Code::kInvalidArgument, "the configuration gives {} twice; keep one", key);
    }
  }
  return values;
}

int64_t Point::operator[](const HashedName& name) const { return values_[space_->slot_of(name)]; }

std::string Point::config() const {
  std::string text;
  for (const Space::Parameter& parameter : space_->parameters()) {
    text.append(text.empty() ? "" : ",").append(parameter.name).append("=");
    text += std::to_string(values_[parameter.slot]);
  }
  return text;
}

std::vector<int64_t> Point::compiled_values() const {
  std::vector<int64_t> values;
  for (const std::string_view name : space_->compiled()) values.push_back((*this)[name]);
  return values;
}

size_t Space::slot_of(const HashedName& name) const {
  const std::optional<size_t> slot = slots_.find(name);
  if (!slot) fail(Code::kInternal, "the search space has no value named {}", name.text);
  return *slot;
}

size_t Space::add_name(std::string_view name) {
  if (!slots_.add(name)) fail(Code::kInternal, "the search space declares {} twice, or too many names", name);
  names_.emplace_back(name);
  return names_.size() - 1;
}

Space& Space::facts(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) fact_slots_.push_back(add_name(name));
  return *this;
}

Space& Space::choose(std::string_view name, std::vector<int64_t> values) {
  declarations_.push_back({Kind::kChoose, add_name(name), parameters_.size()});
  parameters_.push_back({name, std::move(values), false, declarations_.back().slot});
  return *this;
}

Space& Space::knob(std::string_view name, std::vector<int64_t> steps, std::string_view default_value) {
  expr::IntegerProgram program(default_value, names_);
  declarations_.push_back({Kind::kKnob, add_name(name), parameters_.size(), std::move(program)});
  parameters_.push_back({name, std::move(steps), true, declarations_.back().slot});
  return *this;
}

Space& Space::let(std::string_view name, std::string_view value) {
  expr::IntegerProgram program(value, names_);
  declarations_.push_back({Kind::kLet, add_name(name), 0, std::move(program)});
  return *this;
}

Space& Space::require(std::string_view condition, std::string_view reason) {
  declarations_.push_back({Kind::kRequire, 0, 0, expr::IntegerProgram(condition, names_), reason});
  return *this;
}

Space& Space::require_first(std::string_view condition, std::string_view reason) {
  require(condition, reason);
  std::ranges::rotate(declarations_, declarations_.end() - 1);
  return *this;
}

Space& Space::prefer(std::string_view condition) {
  declarations_.push_back({Kind::kPrefer, 0, 0, expr::IntegerProgram(condition, names_)});
  return *this;
}

Space& Space::size_specific(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    const auto parameter = std::ranges::find(parameters_, name, &Parameter::name);
    if (parameter == parameters_.end()) fail(Code::kInternal, "the search space has no parameter {} yet", name);
    parameter->is_size_specific = true;
  }
  return *this;
}

Space& Space::compiled(std::initializer_list<std::string_view> names) {
  compiled_ = names;
  return *this;
}

/// A depth-first walk through the declarations. Without a `visit`, it stops at the first point.
class Space::Walk {
 public:
  Walk(const Space& space, const Values& facts, const Values& pinned, Reach reach,
       const std::function<void(const Point&)>* visit)
      : space_(space),
        reach_(reach),
        visit_(visit),
        point_(space, space.names_.size()),
        pins_(space.parameters_.size()) {
    for (const size_t slot : space.fact_slots_) {
      const std::string& name = space.names_[slot];
      const auto fact = facts.find(name);
      if (fact == facts.end()) fail(Code::kInternal, "the search space was not given the fact {}", name);
      point_.values_[slot] = fact->second;
    }
    for (const auto& [name, value] : pinned) pin(name, value);
  }

  /// Returns true if it has stopped at a point.
  bool from(size_t position) {
    std::vector<int64_t>& values = point_.values_;
    for (; position < space_.declarations_.size(); ++position) {
      const Declaration& next = space_.declarations_[position];
      if ((next.kind == Kind::kChoose || next.kind == Kind::kKnob) && pins_[next.parameter]) {
        values[next.slot] = pins_[next.parameter].value_or(0);
      } else if (!next.program) {
        for (const int64_t value : space_.parameters_[next.parameter].values) {
          values[next.slot] = value;
          if (from(position + 1)) return true;
        }
        return false;
      } else if (next.kind == Kind::kKnob || next.kind == Kind::kLet) {
        values[next.slot] = next.program->evaluate(values);
      } else if ((next.kind == Kind::kRequire || reach_ == Reach::kPreferred) && next.program->evaluate(values) == 0) {
        if (next.kind == Kind::kRequire) furthest_ = std::max(furthest_.value_or(0), position);
        return false;
      }
    }
    if (visit_ != nullptr) (*visit_)(point_);
    return visit_ == nullptr;
  }

  [[nodiscard]] std::string_view reason() const { return furthest_ ? space_.declarations_[*furthest_].reason : ""; }

 private:
  void pin(std::string_view name, int64_t value) {
    const std::vector<Parameter>& parameters = space_.parameters_;
    const auto found = std::ranges::find(parameters, name, &Parameter::name);
    if (found == parameters.end()) {
      std::vector<std::string_view> known(parameters.size());
      std::ranges::transform(parameters, known.begin(), &Parameter::name);
      fail(Code::kInvalidArgument, "unknown parameter '{}'; use {}", name, fmt::join(known, ", "));
    }
    if (found->is_knob && (value < found->values.front() || value > found->values.back())) {
      fail(Code::kInvalidArgument, "{}={} is out of range; use {} to {}", name, value, found->values.front(),
           found->values.back());
    }
    if (!found->is_knob && !std::ranges::binary_search(found->values, value)) {
      fail(Code::kInvalidArgument, "{}={} is not offered; use {}", name, value, fmt::join(found->values, ", "));
    }
    pins_[found - parameters.begin()] = value;
  }

  const Space& space_;
  Reach reach_;
  const std::function<void(const Point&)>* visit_;
  Point point_;
  std::vector<std::optional<int64_t>> pins_;
  std::optional<size_t> furthest_;
};

std::string Space::walk(const Values& facts, const Values& pinned, Reach reach,
                        const std::function<void(const Point&)>& visit) const {
  Walk walk(*this, facts, pinned, reach, &visit);
  walk.from(0);
  return std::string(walk.reason());
}

Values Space::zero_facts() const {
  Values facts;
  for (const size_t slot : fact_slots_) facts[names_[slot]] = 0;
  return facts;
}

bool Space::allows(const Values& facts, const Values& pinned) const {
  return Walk(*this, facts, pinned, Reach::kLegal, nullptr).from(0);
}

}  // namespace warptune::kernels
