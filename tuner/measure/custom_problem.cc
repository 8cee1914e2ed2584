// Checks and times a user's kernel. Every launch, timed ones too, starts from the same data.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "kernels/problem/problem.h"
#include "kernels/spec/definition.h"
#include "tuner/measure/bench.h"
#include "tuner/measure/expectation.h"
#include "tuner/measure/open_problem.h"

namespace warptune::tuner {
namespace {

class CustomProblem final : public OpenProblem {
 public:
  CustomProblem(Workshop& workshop, Timer& timer, v1::Problem problem, const jit::Artifacts& artifacts)
      : workshop_(workshop),
        timer_(timer),
        problem_(std::move(problem)),
        tensors_(workshop, problem_, artifacts, affordable_copies()) {
    for (int index = 0; index < problem_.tensors_size(); ++index) {
      if (spec::is_output(buffer(index)) && !buffer(index).is_unchecked())
        expectations_.emplace_back(workshop, problem_, index, tensors_);
    }
    for (const v1::Kernel::Scalar& scalar : problem_.custom().definition().scalars())
      scalars_.push_back(scalar.value());
    seal_ = seal();
  }

  void check(const launch::Launcher& launcher, const DeviceBuffer& scratch) override {
    tensors_.restore(0);
    run(launcher, scratch, /*adopts=*/false);
  }

  void adopt(const launch::Launcher& launcher, const DeviceBuffer& scratch) override {
    // Finite in every type, and unlike the poison, so that an element that it leaves unwritten fails its own check.
    constexpr unsigned char kOtherPoison = 0x5A;
    tensors_.restore(0);
    for (const Expectation& each : expectations_) {
      if (buffer(each.tensor()).access() == Buffer::ACCESS_OUT)
        workshop_.set_bytes(tensors_.at(0, each.tensor()), kOtherPoison, span_bytes(problem_.tensors(each.tensor())));
    }
    run(launcher, scratch, /*adopts=*/true);
    for (Expectation& each : expectations_) {
      if (each.is_adopted()) each.adopt(tensors_.at(0, each.tensor()));
    }
    seal_ = seal();
  }

  Rotation capture(const launch::Launcher& launcher, const DeviceBuffer& scratch) override {
    constexpr double kRotationUs = 1000, kLongestRotationUs = 6000, kMostLaunches = 40;
    const auto launch = [&](int64_t n) { launch_on(n % tensors_.copies(), launcher, scratch); };
    tensors_.restore(0);
    const double us = timer_.time_us([&] { launch(0); });
    const auto copies = static_cast<double>(tensors_.copies());
    if (usual_launches_ == 0)
      usual_launches_ = updates_in_place() ? copies : std::max(copies, std::min(kMostLaunches, kRotationUs / us));
    return timer_.rotation_of(static_cast<int64_t>(std::clamp(kLongestRotationUs / us, 1.0, usual_launches_)), launch);
  }

  void prepare_replay() override {
    if (std::exchange(is_spoilt_, false)) {
      for (int64_t copy = 0; copy < tensors_.copies(); ++copy) tensors_.restore(copy);
    }
    for (int index = 0; index < problem_.tensors_size(); ++index) {
      for (int64_t copy = 0; copy < tensors_.copies() && buffer(index).access() == Buffer::ACCESS_INOUT; ++copy)
        tensors_.restore(copy, index);
    }
  }

  /// Nothing says that it is less.
  [[nodiscard]] double intensity() const override { return 1; }

 private:
  using Buffer = v1::Kernel::Buffer;

  [[nodiscard]] const Buffer& buffer(int index) const { return problem_.custom().definition().buffers(index); }

  [[nodiscard]] bool updates_in_place() const {
    return std::ranges::count(problem_.custom().definition().buffers(), Buffer::ACCESS_INOUT, &Buffer::access) > 0;
  }

  /// In a rotation, each launch that updates in place needs a copy of its own.
  [[nodiscard]] int64_t affordable_copies() const {
    constexpr int64_t kInPlaceBytes = int64_t{2} << 30, kInPlaceCopies = 16;
    const int64_t bytes = CustomTensors::bytes_for(problem_);
    int64_t needed = 2 * bytes;
    for (int index = 0; index < problem_.tensors_size(); ++index)
      needed += spec::is_output(buffer(index)) ? Expectation::bytes_for(problem_, index) : 0;
    const int64_t wanted =
        std::max(timer_.sets_for(problem_), updates_in_place() ? std::min(kInPlaceCopies, kInPlaceBytes / bytes) : 0);
    return std::min(wanted, 1 + spare_bytes_after(needed) / 2 / bytes);
  }

  void launch_on(int64_t copy, const launch::Launcher& launcher, const DeviceBuffer& scratch) const {
    launcher.run(
        {tensors_.all_at(copy), scalars_, workshop_.stream(), scratch.data(), static_cast<size_t>(scratch.bytes())});
  }

  /// A hash of all that later checks rest on.
  [[nodiscard]] reference::Word seal() const {
    auto* sum = findings_.data<reference::Word>();
    const auto add = [&](const DeviceBuffer& memory) {
      workshop_.run("checksum", workshop_.blocks_for(memory.bytes() / 64),
                    reference::ChecksumArguments{memory.data(), memory.bytes() / 16 * 16, sum});
    };
    workshop_.set_bytes(sum, 0, sizeof *sum);
    add(tensors_.original());
    for (const Expectation& each : expectations_) add(each.values());
    reference::Word hash = 0;
    workshop_.download(&hash, sum, sizeof hash);
    return hash;
  }

  void count_changes(const char* now, const char* before, int64_t bytes, reference::Mismatch& mismatch) const {
    workshop_.run("count_changes", workshop_.blocks_for(bytes / 8),
                  reference::ChangesArguments{now, before, bytes, &mismatch.changed_bytes});
  }

  /// One for each tensor, then one for the scratch.
  [[nodiscard]] std::vector<reference::Mismatch> mismatches_after(const launch::Launcher& launcher,
                                                                  const DeviceBuffer& scratch, bool adopts) const {
    constexpr int64_t kMargin = CustomTensors::kMarginBytes;
    auto* on_device = findings_.data<reference::Mismatch>();
    const int count = problem_.tensors_size();
    // The scratch's guard starts as a copy of the first tensor's margin.
    char* const scratch_end = scratch.data() + launcher.launch().scratch_bytes();
    const char* const margin = tensors_.original().data();
    workshop_.set_bytes(on_device, 0, findings_.bytes());
    workshop_.set_bytes(scratch.data(), CustomTensors::kPoison, launcher.launch().scratch_bytes());
    workshop_.copy(scratch_end, margin, kGuardBytes);

    launch_on(0, launcher, scratch);

    count_changes(scratch_end, margin, kGuardBytes, on_device[count]);
    for (int index = 0; index < count; ++index) {
      const char *now = tensors_.at(0, index), *before = tensors_.original_at(index);
      const int64_t bytes = span_bytes(problem_.tensors(index));
      count_changes(now - kMargin, before - kMargin, kMargin + (spec::is_output(buffer(index)) ? 0 : bytes / 8 * 8),
                    on_device[index]);
      const int64_t rest = spec::is_output(buffer(index)) ? bytes : bytes / 8 * 8;
      count_changes(now + rest, before + rest, kMargin, on_device[index]);
    }
    for (const Expectation& each : expectations_) {
      if (!adopts) each.compare(tensors_.at(0, each.tensor()), on_device + each.tensor());
    }
    std::vector<reference::Mismatch> mismatches(count + 1);
    workshop_.download(mismatches.data(), on_device, findings_.bytes());
    return mismatches;
  }

  void run(const launch::Launcher& launcher, const DeviceBuffer& scratch, bool adopts) {
    const std::vector<reference::Mismatch> mismatches = mismatches_after(launcher, scratch, adopts);
    // As a crash, it ends this process, whose data can no longer be trusted.
    if (seal() != seal_) throw CandidateFailure(v1::Failure::KIND_CRASH, "it wrote far outside its tensors");
    const auto refuse_if = [&](const std::string& fault) {
      is_spoilt_ |= !fault.empty();
      if (!fault.empty()) throw CandidateFailure(v1::Failure::KIND_WRONG, fault);
    };
    for (int index = 0; index < problem_.tensors_size(); ++index) {
      if (mismatches[index].changed_bytes == 0) continue;
      refuse_if(spec::is_output(buffer(index))
                    ? fmt::format("it wrote outside the elements of {}", buffer(index).name())
                    : fmt::format("it wrote to or beside its input {}", buffer(index).name()));
    }
    if (mismatches.back().changed_bytes > 0) refuse_if("it wrote past its scratch");
    for (const Expectation& each : expectations_)
      refuse_if(each.fault_in(tensors_.at(0, each.tensor()), mismatches[each.tensor()]));
  }

  Workshop& workshop_;
  Timer& timer_;
  const v1::Problem problem_;
  CustomTensors tensors_;
  DeviceBuffer findings_{(problem_.tensors_size() + 1) * int64_t{sizeof(reference::Mismatch)}};
  std::vector<Expectation> expectations_;
  std::vector<double> scalars_;
  reference::Word seal_ = 0;
  bool is_spoilt_ = false;  ///< A faulty launch may have reached any copy.
  double usual_launches_ = 0;
};

}  // namespace

std::unique_ptr<OpenProblem> open_custom(Workshop& workshop, Timer& timer, const v1::Problem& problem,
                                         const jit::Artifacts& artifacts) {
  return std::make_unique<CustomProblem>(workshop, timer, problem, artifacts);
}

}  // namespace warptune::tuner
