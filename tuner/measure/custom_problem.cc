// Checks, times and audits a user's kernel. Every launch, timed ones too, starts from the data of a case.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/problem/problem.h"
#include "kernels/spec/definition.h"
#include "tuner/measure/custom_case.h"

namespace warptune::tuner {
namespace {

class CustomProblem final : public OpenProblem {
 public:
  CustomProblem(Workshop& workshop, Timer& timer, v1::Problem problem, const jit::Artifacts& artifacts)
      : workshop_(workshop),
        timer_(timer),
        problem_(std::move(problem)),
        memory_(affordable_copies() * copy_bytes_),
        usual_(workshop, problem_, artifacts) {
    for (int64_t at = 0; at < memory_.bytes(); at += copy_bytes_) copies_.emplace_back(problem_, memory_.data() + at);
    for (const v1::Kernel::Scalar& scalar : kernel_.scalars()) scalars_.push_back(scalar.value());
  }

  void check(const Runnable& candidate) override { refuse("", vote(candidate).dissent); }

  Vote vote(const Runnable& candidate) override {
    usual_.restore(copies_.front());
    refuse("", usual_.fault_in_launch(candidate, copies_.front(), scalars_));
    const CustomCase::Outputs outputs = usual_.inspect_outputs(copies_.front());
    refuse("", outputs.fault);
    if (outputs.is_all_nan)
      refuse("", "all of its output is NaN or unwritten, which proves nothing; give the inputs a range that suits it");
    return {outputs.nans, outputs.dissent};
  }

  void adopt(const Runnable& candidate) override {
    // Finite in every type, and unlike the poison, so that an element that it leaves unwritten fails its own check.
    constexpr unsigned char kOtherPoison = 0x5A;
    usual_.restore(copies_.front());
    usual_.restore_outputs(copies_.front(), kOtherPoison);
    refuse("", usual_.fault_in_launch(candidate, copies_.front(), scalars_));
    usual_.adopt(copies_.front());
  }

  void audit(const Runnable& candidate, const Rotation& rotation, std::span<const Runnable> judges,
             AuditPace& pace) override {
    audit_replays(workshop_, rotation, pace);

    // A copy where no launch has been, if there is room.
    constexpr int64_t kShiftBytes = 768;
    const bool redraws = can_redraw() && has_room_for(copy_bytes_ + CustomCase::bytes_for(problem_));
    const bool moves = redraws || has_room_for(copy_bytes_);
    const DeviceBuffer memory(moves ? copy_bytes_ + kShiftBytes : 0);
    const CustomTensors moved = moves ? CustomTensors(problem_, memory.data() + kShiftBytes) : copies_.back();
    audit_repeats(candidate, usual_, moved, pace, redraws ? 0.7 : 1);
    if (!redraws) return;

    is_spoilt_ = true;
    for (const int scale_log2 : {4, 10, -10}) {
      if (std::ranges::none_of(kernel_.buffers(), has_any_scale)) break;
      audit_new_data(candidate, judges, {fresh_seed(), scale_log2}, moved, pace);
      if (pace.is_late()) break;
    }
    const CustomCase fresh = audit_new_data(candidate, judges, {fresh_seed()}, moved, pace);
    fresh.restore_outputs(copies_.front());
    rotation.replay(workshop_.stream());
    refuse("in the timed graph, on fresh data", fresh.inspect_outputs(copies_.front()).any());
    audit_repeats(candidate, fresh, moved, pace, 1);
  }

  std::span<char> restore_first_copy() override {
    usual_.restore(copies_.front());
    return copies_.front().memory();
  }

  void launch_on_first_copy(const Runnable& candidate, CUstream stream) override {
    candidate.launch(copies_.front().all(), scalars_, stream);
  }

  Rotation capture(const Runnable& candidate) override {
    constexpr double kRotationUs = 1000, kLongestRotationUs = 6000, kMostLaunches = 40;
    const auto launch = [&](int64_t copy) { candidate.launch(copies_[copy].all(), scalars_, workshop_.stream()); };
    restore_first_copy();
    const double us = timer_.time_us([&] { launch(0); });
    const auto copies = static_cast<double>(copies_.size());
    if (usual_launches_ == 0)
      usual_launches_ = updates_in_place() ? copies : std::max(copies, std::min(kMostLaunches, kRotationUs / us));
    return timer_.rotation_of(static_cast<int64_t>(std::clamp(kLongestRotationUs / us, 1.0, usual_launches_)),
                              std::ssize(copies_), launch);
  }

  void prepare_replay() override {
    const bool is_spoilt = std::exchange(is_spoilt_, false);
    for (const CustomTensors& copy : copies_) is_spoilt ? usual_.restore(copy) : usual_.restore_updated(copy);
  }

  void check_replay(int64_t copies, const std::function<void()>& replay) override {
    prepare_replay();
    for (const CustomTensors& copy : std::span(copies_).first(copies)) usual_.restore(copy);
    replay();
    for (const CustomTensors& copy : std::span(copies_).first(copies))
      refuse("in the timed graph", usual_.inspect_outputs(copy).any());
  }

  /// Nothing says that it is less.
  [[nodiscard]] double intensity() const override { return 1; }

 private:
  using Buffer = v1::Kernel::Buffer;

  [[nodiscard]] bool updates_in_place() const {
    return std::ranges::count(kernel_.buffers(), Buffer::ACCESS_INOUT, &Buffer::access) > 0;
  }

  /// Expected data holds for the spec's own inputs alone.
  [[nodiscard]] bool can_redraw() const {
    return std::ranges::any_of(kernel_.buffers(), is_random) &&
           std::ranges::none_of(kernel_.buffers(), &Buffer::has_expected);
  }

  /// In a rotation, each launch that updates in place needs a copy of its own.
  [[nodiscard]] int64_t affordable_copies() const {
    constexpr int64_t kInPlaceBytes = int64_t{2} << 30, kInPlaceCopies = 16;
    const int64_t wanted = std::max(timer_.sets_for(problem_),
                                    updates_in_place() ? std::min(kInPlaceCopies, kInPlaceBytes / copy_bytes_) : 0);
    return std::min(wanted, 1 + spare_bytes_after(copy_bytes_ + CustomCase::bytes_for(problem_)) / 2 / copy_bytes_);
  }

  void refuse(std::string_view occasion, const std::string& fault) {
    is_spoilt_ |= !fault.empty();
    refuse_for(occasion, fault);
  }

  /// Launches once on new data at the timed addresses, whose outputs still hold the last results.
  CustomCase audit_new_data(const Runnable& candidate, std::span<const Runnable> judges, const Redraw& redraw,
                            const CustomTensors& spare, AuditPace& pace) {
    const std::string occasion = redraw.scale_log2 == 0
                                     ? "on fresh data at the same addresses"
                                     : fmt::format("on fresh data scaled by up to 2^{}", redraw.scale_log2);
    CustomCase fresh(usual_, redraw);
    const CustomTensors& copy = copies_.front();
    fresh.restore_but_outputs(copy);
    candidate.launch(copy.all(), scalars_, workshop_.stream());
    pace.count(1);

    const bool has_reference_kernel = kernel_.has_reference_call();
    int agreeing = has_reference_kernel ? 0 : 1, dissenting = 0;
    std::string dissent;
    for (const Runnable& judge : judges) {
      fresh.restore(spare);
      judge.launch(spare.all(), scalars_, workshop_.stream());
      fresh.adopt(spare);
      if (const CustomCase::Outputs own = fresh.inspect_outputs(spare); !own.fault.empty() || own.is_all_nan) continue;
      const std::string differs = fresh.inspect_outputs(copy).any();
      ++(differs.empty() ? agreeing : dissenting);
      if (dissent.empty()) dissent = differs;
    }
    // A reference kernel's outputs stay the expected ones. With only votes, the candidate must go on agreeing with
    // itself.
    if (!has_reference_kernel || agreeing + dissenting == 0) fresh.adopt(copy);
    std::string fault = fresh.inspect_outputs(copy).any();
    if (dissenting > 0 && dissenting >= agreeing) {
      fault = has_reference_kernel ? dissent
                                   : fmt::format("it differs from {} of {} other configurations: {}", dissenting,
                                                 agreeing - 1 + dissenting, dissent);
    }
    if (!fault.empty() && redraw.scale_log2 != 0)
      fault += "; if it is meant for some values only, give its inputs a range";
    refuse(occasion, fault);
    return fresh;
  }

  /// Launches over and over, on two copies in turn, and with outputs and scratch that start in several ways.
  void audit_repeats(const Runnable& candidate, const CustomCase& expected, const CustomTensors& other, AuditPace& pace,
                     double share) {
    constexpr std::array<unsigned char, 4> kFirstBytes = {CustomTensors::kPoison, 0x00, 0x3C, CustomTensors::kPoison};
    const std::array<const CustomTensors*, 2> copies = {&copies_.front(), &other};
    for (const CustomTensors* copy : copies) expected.restore(*copy);
    for (size_t n = 0; n < 2 || pace.wants_more(share); ++n) {
      const CustomTensors& copy = *copies.at(n % 2);
      const size_t way = (n + 1) / 2 % kFirstBytes.size();
      expected.restore_outputs(copy, kFirstBytes.at(way));
      if (way + 1 < kFirstBytes.size())
        workshop_.set_bytes(candidate.scratch.data(), kFirstBytes.at(way), candidate.scratch_bytes());
      candidate.launch(copy.all(), scalars_, workshop_.stream());
      pace.count(1);
      refuse(fmt::format("in launch {} of the audit", pace.launches()), expected.inspect_outputs(copy).any());
    }
    for (const CustomTensors* copy : copies) refuse("during the audit", expected.fault_beside_outputs(*copy));
  }

  Workshop& workshop_;
  Timer& timer_;
  const v1::Problem problem_;
  const v1::Kernel& kernel_ = problem_.custom().definition();
  const int64_t copy_bytes_ = CustomTensors::bytes_for(problem_);
  DeviceBuffer memory_;
  CustomCase usual_;
  std::vector<CustomTensors> copies_;
  std::vector<double> scalars_;
  bool is_spoilt_ = true;  ///< The copies may hold other than the usual data.
  double usual_launches_ = 0;
};

}  // namespace

std::unique_ptr<OpenProblem> open_custom(Workshop& workshop, Timer& timer, const v1::Problem& problem,
                                         const jit::Artifacts& artifacts) {
  return std::make_unique<CustomProblem>(workshop, timer, problem, artifacts);
}

}  // namespace warptune::tuner
