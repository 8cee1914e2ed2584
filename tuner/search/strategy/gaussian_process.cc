#include "tuner/search/strategy/gaussian_process.h"

#include <algorithm>
#include <cmath>

namespace warptune::strategy {
namespace {

using Eigen::ArrayXf;
using Eigen::Index;
using Eigen::MatrixXf;
using Eigen::VectorXf;

constexpr float kPriorNoise = 0.01F;
constexpr float kLeastNoise = 1e-3F;   ///< It keeps the factorization stable in f32.
constexpr float kPriorSpread = 1.2F;   ///< The deviation of a weight's logarithm from its prior.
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

ArrayXf losses_of(std::span<const TrainingPoint> samples) {
  ArrayXf losses(samples.size());
  std::ranges::transform(samples, losses.data(), &TrainingPoint::loss);
  return losses;
}

}  // namespace

GaussianProcess::GaussianProcess(const std::vector<Axis>& axes)
    : features_(features_of(axes)), varying_axes_(varying_axes(axes)), distances_(axes.size()) {
  const Index count = std::ssize(features_);
  prior_.resize(count + 1);
  for (Index t = 0; t < count; ++t) prior_[t] = std::log(features_[t].prior_weight);
  prior_[count] = std::log(kPriorNoise);
  learnt_ = prior_;
  momentum_ = magnitude_ = ArrayXf::Zero(count + 1);
}

float GaussianProcess::noise() const { return std::exp(learnt_[learnt_.size() - 1]) + kLeastNoise; }

float GaussianProcess::deviation(float explained_share) const {
  return std::sqrt(variance_ * std::max(1 - explained_share, 1e-6F));
}

MatrixXf GaussianProcess::set_known_points(std::span<const TrainingPoint> samples, std::span<const Point> pending) {
  std::vector<const Point*> points;
  for (const TrainingPoint& sample : samples) points.push_back(sample.point);
  for (const Point& point : pending) points.push_back(&point);
  const Index count = std::ssize(points);
  known_.resize(count, std::ssize(features_));
  for (Index i = 0; i < count; ++i) {
    for (Index t = 0; t < known_.cols(); ++t) known_(i, t) = features_[t].of_value[(*points[i])[features_[t].axis]];
  }
  for (auto& of_axis : distances_) of_axis.clear();
  scratch_.resize(count);

  MatrixXf distances(count, count);
  for (Index i = 0; i < count; ++i) distances_to(*points[i], distances.col(i).array());
  return distances;
}

const ArrayXf& GaussianProcess::distances_on(size_t axis, int value) {
  const auto [entry, is_new] = distances_[axis].try_emplace(value);
  ArrayXf& sum = entry->second;
  if (!is_new) return sum;
  sum.setZero(known_.rows());
  for (Index t = 0; t < known_.cols(); ++t) {
    if (features_[t].axis != axis) continue;
    sum += std::exp(learnt_[t]) * (known_.col(t) - features_[t].of_value[value]).square().min(1.0F);
  }
  return sum;
}

void GaussianProcess::distances_to(const Point& point, Eigen::Ref<ArrayXf> sum) {
  sum.setZero();
  for (const size_t axis : varying_axes_) sum += distances_on(axis, point[axis]);
}

void GaussianProcess::factorize(MatrixXf distances) {
  correlate(distances.array());
  distances.diagonal().array() += noise();
  factor_.compute(distances);
}

VectorXf GaussianProcess::whiten(std::span<const TrainingPoint> samples) {
  // The samples come before the pending points, so the top left corner of the factor is theirs alone.
  const Index n = std::ssize(samples);
  const auto lower = factor_.matrixLLT().topLeftCorner(n, n).triangularView<Eigen::Lower>();
  VectorXf ones = VectorXf::Ones(n);
  VectorXf whitened = losses_of(samples);
  lower.solveInPlace(ones);
  lower.solveInPlace(whitened);
  mean_ = ones.dot(whitened) / ones.squaredNorm();
  whitened -= mean_ * ones;
  variance_ = (whitened.squaredNorm() + kVarianceSamples) / (static_cast<float>(n) + kVarianceSamples);
  return whitened;
}

void GaussianProcess::learn(std::span<const TrainingPoint> samples) {
  const Index n = std::ssize(samples);
  const MatrixXf distances = set_known_points(samples, {});
  factorize(distances);
  const VectorXf coefficients = factor_.matrixU().solve(whiten(samples));

  // The derivatives of the log likelihood: by each correlation, then by each squared distance, then by each weight.
  MatrixXf slopes = factor_.solve(MatrixXf::Identity(n, n));
  slopes = 0.5F * (coefficients.lazyProduct(coefficients.transpose()) / variance_ - slopes);
  ArrayXf gradient = ArrayXf::Zero(learnt_.size());
  gradient[known_.cols()] = slopes.trace();
  slopes.array() *= correlation_slopes(distances).array();
  for (Index t = 0; t < known_.cols(); ++t) {
    for (Index i = 1; i < n; ++i) {
      const auto differences = (known_.col(t).head(i) - known_(i, t)).square().min(1.0F);
      gradient[t] += 2 * (slopes.col(i).head(i).array() * differences).sum();
    }
  }
  gradient = gradient * learnt_.exp() - (learnt_ - prior_) / (kPriorSpread * kPriorSpread);
  if (!gradient.allFinite()) return;

  ++steps_;
  momentum_ += 0.4F * (gradient - momentum_);
  magnitude_ += std::max(0.1F, 1 / static_cast<float>(steps_)) * (gradient.square() - magnitude_);
  learnt_ += kLearningRate * momentum_ / (magnitude_.sqrt() + 0.1F);
}

void GaussianProcess::condition(std::span<const TrainingPoint> samples, std::span<const Point> pending) {
  const Index n = std::ssize(samples);
  const Index waiting = std::ssize(pending);
  factorize(set_known_points(samples, pending));
  const VectorXf whitened = whiten(samples);

  VectorXf losses(n + waiting);
  losses.head(n) = losses_of(samples) - mean_;
  const float best = losses.head(n).minCoeff();
  losses.tail(waiting) = (factor_.matrixLLT().bottomLeftCorner(waiting, n) * whitened).cwiseMax(best);
  coefficients_ = factor_.solve(losses);
}

GaussianProcess::Prediction GaussianProcess::estimate(const Point& point) {
  distances_to(point, scratch_);
  correlate(scratch_);
  const float nearest = scratch_.maxCoeff();
  return {.mean = mean_ + coefficients_.dot(scratch_.matrix()),
          .deviation = deviation(nearest * nearest / (1 + noise()))};
}

std::vector<GaussianProcess::Prediction> GaussianProcess::predict(std::span<const Point* const> points) {
  if (points.empty()) return {};
  MatrixXf correlations(known_.rows(), std::ssize(points));
  for (Index i = 0; i < correlations.cols(); ++i) distances_to(*points[i], correlations.col(i).array());
  correlate(correlations.array());
  const VectorXf means = correlations.transpose() * coefficients_;
  factor_.matrixL().solveInPlace(correlations);
  std::vector<Prediction> predictions;
  for (Index i = 0; i < correlations.cols(); ++i) {
    predictions.push_back({.mean = mean_ + means[i], .deviation = deviation(correlations.col(i).squaredNorm())});
  }
  return predictions;
}

}  // namespace warptune::strategy
