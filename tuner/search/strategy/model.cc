#include "tuner/search/strategy/model.h"

#include <algorithm>
#include <cmath>

namespace warptune::strategy {
namespace {

using Eigen::ArrayXf;
using Eigen::Index;
using Eigen::MatrixXf;
using Eigen::VectorXf;

constexpr float kUsualNoise = 0.01F;
constexpr float kLeastNoise = 1e-3F;   ///< It keeps the factorization stable in f32.
constexpr float kPriorSpread = 1.2F;   ///< The deviation of a weight's logarithm from the usual one.
constexpr float kVarianceSamples = 2;  ///< The prior of the variance counts as this many samples of variance 1.
constexpr float kLearningRate = 0.2F;

/// Turns squared distances into correlations: Matérn's, of smoothness 3/2.
template <class Array>
void correlate(Array&& values) {
  values = (3 * values).sqrt();
  values = (1 + values) * (-values).exp();
}

/// The derivative of a correlation by the squared distance.
MatrixXf correlation_slopes(const MatrixXf& distances) { return -1.5F * (-(3 * distances.array()).sqrt()).exp(); }

ArrayXf losses_of(std::span<const Sample> samples) {
  ArrayXf losses(samples.size());
  std::ranges::transform(samples, losses.data(), &Sample::loss);
  return losses;
}

}  // namespace

Model::Model(const std::vector<Axis>& axes)
    : traits_(traits_of(axes)), varying_axes_(varying_axes(axes)), distances_(axes.size()) {
  const Index count = std::ssize(traits_);
  usual_.resize(count + 1);
  for (Index t = 0; t < count; ++t) usual_[t] = std::log(traits_[t].usual_weight);
  usual_[count] = std::log(kUsualNoise);
  learnt_ = usual_;
  momentum_ = magnitude_ = ArrayXf::Zero(count + 1);
}

float Model::noise() const { return std::exp(learnt_[learnt_.size() - 1]) + kLeastNoise; }

float Model::deviation(float explained_share) const {
  return std::sqrt(variance_ * std::max(1 - explained_share, 1e-6F));
}

MatrixXf Model::place(std::span<const Sample> samples, std::span<const Point> pending) {
  std::vector<const Point*> points;
  for (const Sample& sample : samples) points.push_back(sample.point);
  for (const Point& point : pending) points.push_back(&point);
  const Index count = std::ssize(points);
  placed_.resize(count, std::ssize(traits_));
  for (Index i = 0; i < count; ++i) {
    for (Index t = 0; t < placed_.cols(); ++t) placed_(i, t) = traits_[t].of_value[(*points[i])[traits_[t].axis]];
  }
  for (auto& of_axis : distances_) of_axis.clear();
  scratch_.resize(count);

  MatrixXf distances(count, count);
  for (Index i = 0; i < count; ++i) distances_to(*points[i], distances.col(i).array());
  return distances;
}

const ArrayXf& Model::distances_on(size_t axis, int value) {
  const auto [entry, is_new] = distances_[axis].try_emplace(value);
  ArrayXf& sum = entry->second;
  if (!is_new) return sum;
  sum.setZero(placed_.rows());
  for (Index t = 0; t < placed_.cols(); ++t) {
    if (traits_[t].axis != axis) continue;
    sum += std::exp(learnt_[t]) * (placed_.col(t) - traits_[t].of_value[value]).square().min(1.0F);
  }
  return sum;
}

void Model::distances_to(const Point& point, Eigen::Ref<ArrayXf> sum) {
  sum.setZero();
  for (const size_t axis : varying_axes_) sum += distances_on(axis, point[axis]);
}

void Model::factorize(MatrixXf distances) {
  correlate(distances.array());
  distances.diagonal().array() += noise();
  factor_.compute(distances);
}

VectorXf Model::whiten(std::span<const Sample> samples) {
  // The samples come before the pending points, so the top left corner of the factor is theirs alone.
  const Index n = std::ssize(samples);
  const auto lower = factor_.matrixLLT().topLeftCorner(n, n).triangularView<Eigen::Lower>();
  VectorXf ones = VectorXf::Ones(n);
  VectorXf whitened = losses_of(samples);
  lower.solveInPlace(ones);
  lower.solveInPlace(whitened);
  level_ = ones.dot(whitened) / ones.squaredNorm();
  whitened -= level_ * ones;
  variance_ = (whitened.squaredNorm() + kVarianceSamples) / (static_cast<float>(n) + kVarianceSamples);
  return whitened;
}

void Model::learn(std::span<const Sample> samples) {
  const Index n = std::ssize(samples);
  const MatrixXf distances = place(samples, {});
  factorize(distances);
  const VectorXf coefficients = factor_.matrixU().solve(whiten(samples));

  // The derivatives of the log likelihood: by each correlation, then by each squared distance, then by each weight.
  MatrixXf slopes = factor_.solve(MatrixXf::Identity(n, n));
  slopes = 0.5F * (coefficients.lazyProduct(coefficients.transpose()) / variance_ - slopes);
  ArrayXf gradient = ArrayXf::Zero(learnt_.size());
  gradient[placed_.cols()] = slopes.trace();
  slopes.array() *= correlation_slopes(distances).array();
  for (Index t = 0; t < placed_.cols(); ++t) {
    for (Index i = 1; i < n; ++i) {
      const auto differences = (placed_.col(t).head(i) - placed_(i, t)).square().min(1.0F);
      gradient[t] += 2 * (slopes.col(i).head(i).array() * differences).sum();
    }
  }
  gradient = gradient * learnt_.exp() - (learnt_ - usual_) / (kPriorSpread * kPriorSpread);
  if (!gradient.allFinite()) return;

  ++steps_;
  momentum_ += 0.4F * (gradient - momentum_);
  magnitude_ += std::max(0.1F, 1 / static_cast<float>(steps_)) * (gradient.square() - magnitude_);
  learnt_ += kLearningRate * momentum_ / (magnitude_.sqrt() + 0.1F);
}

void Model::condition(std::span<const Sample> samples, std::span<const Point> pending) {
  const Index n = std::ssize(samples);
  const Index waiting = std::ssize(pending);
  factorize(place(samples, pending));
  const VectorXf whitened = whiten(samples);

  VectorXf losses(n + waiting);
  losses.head(n) = losses_of(samples) - level_;
  const float best = losses.head(n).minCoeff();
  losses.tail(waiting) = (factor_.matrixLLT().bottomLeftCorner(waiting, n) * whitened).cwiseMax(best);
  coefficients_ = factor_.solve(losses);
}

Model::Forecast Model::glance(const Point& point) {
  distances_to(point, scratch_);
  correlate(scratch_);
  const float nearest = scratch_.maxCoeff();
  return {.mean = level_ + coefficients_.dot(scratch_.matrix()),
          .deviation = deviation(nearest * nearest / (1 + noise()))};
}

std::vector<Model::Forecast> Model::forecast(std::span<const Point* const> points) {
  if (points.empty()) return {};
  MatrixXf correlations(placed_.rows(), std::ssize(points));
  for (Index i = 0; i < correlations.cols(); ++i) distances_to(*points[i], correlations.col(i).array());
  correlate(correlations.array());
  const VectorXf means = correlations.transpose() * coefficients_;
  factor_.matrixL().solveInPlace(correlations);
  std::vector<Forecast> forecasts;
  for (Index i = 0; i < correlations.cols(); ++i) {
    forecasts.push_back({.mean = level_ + means[i], .deviation = deviation(correlations.col(i).squaredNorm())});
  }
  return forecasts;
}

}  // namespace warptune::strategy
