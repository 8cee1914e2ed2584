#include "tuner/strategy/model.h"

#include <algorithm>
#include <cmath>

namespace warptune::strategy {
namespace {

using Eigen::ArrayXf;
using Eigen::Index;
using Eigen::MatrixXf;
using Eigen::VectorXf;

/// Turns squared distances into correlations: Matérn's, of smoothness 3/2.
template <class Array>
void correlate(Array&& values) {
  values = (3 * values).sqrt();
  values = (1 + values) * (-values).exp();
}

/// Adds `weight` times the squared difference of `own` from each of `others`.
template <class Others, class Sum>
void add_differences(const Trait& trait, float weight, float own, const Others& others, Sum&& sum) {
  // Nominal values are whole numbers and the rest are at most 1 apart, so one formula serves both.
  (void)trait;
  sum += weight * (others - own).square().min(1.0F);
}

}  // namespace

Model::Model(const std::vector<Axis>& axes) : traits_(traits_of(axes)), distances_(axes.size()) {
  const auto count = static_cast<Index>(traits_.size());
  usual_.resize(count + 1);
  for (Index t = 0; t < count; ++t) {
    usual_[t] = std::log(traits_[t].usual_weight);
    if (varying_axes_.empty() || varying_axes_.back() != traits_[t].axis) varying_axes_.push_back(traits_[t].axis);
  }
  usual_[count] = std::log(0.01F);
  learnt_ = usual_;
  momentum_ = magnitude_ = ArrayXf::Zero(count + 1);
}

float Model::noise() const { return std::exp(learnt_[learnt_.size() - 1]) + 1e-3F; }

void Model::place(std::span<const Sample> samples, std::span<const Point> pending) {
  placed_.resize(std::ssize(samples) + std::ssize(pending), std::ssize(traits_));
  for (Index i = 0; i < placed_.rows(); ++i) {
    const Point& point = i < std::ssize(samples) ? *samples[i].point : pending[i - samples.size()];
    for (Index t = 0; t < placed_.cols(); ++t) placed_(i, t) = traits_[t].of_value[point[traits_[t].axis]];
  }
  for (auto& of_axis : distances_) of_axis.clear();
  scratch_.resize(placed_.rows());
}

const ArrayXf& Model::distances_on(size_t axis, int value) {
  const auto [entry, is_new] = distances_[axis].try_emplace(value);
  if (!is_new) return entry->second;
  entry->second.setZero(placed_.rows());
  for (Index t = 0; t < placed_.cols(); ++t) {
    if (traits_[t].axis != axis) continue;
    add_differences(traits_[t], std::exp(learnt_[t]), traits_[t].of_value[value], placed_.col(t), entry->second);
  }
  return entry->second;
}

void Model::distances_to(const Point& point, Eigen::Ref<ArrayXf> sum) {
  sum.setZero();
  for (const size_t axis : varying_axes_) sum += distances_on(axis, point[axis]);
}

MatrixXf Model::distances_among(std::span<const Sample> samples, std::span<const Point> pending) {
  place(samples, pending);
  MatrixXf distances(placed_.rows(), placed_.rows());
  Index column = 0;
  for (const Sample& sample : samples) distances_to(*sample.point, distances.col(column++).array());
  for (const Point& point : pending) distances_to(point, distances.col(column++).array());
  return distances;
}

void Model::learn(std::span<const Sample> samples) {
  const Index n = std::ssize(samples);
  const MatrixXf distances = distances_among(samples, {});
  MatrixXf covariance = distances;
  correlate(covariance.array());
  covariance.diagonal().array() += noise();
  const MatrixXf inverse = covariance.llt().solve(MatrixXf::Identity(n, n));

  VectorXf losses(n);
  for (Index i = 0; i < n; ++i) losses[i] = samples[i].loss;
  const VectorXf shares = inverse.rowwise().sum();
  losses.array() -= shares.dot(losses) / shares.sum();
  const VectorXf coefficients = inverse * losses;
  const float variance = (coefficients.dot(losses) + 2) / (static_cast<float>(n) + 2);

  // The derivatives of the log likelihood: by each covariance, then by each squared distance, then by each weight.
  MatrixXf slope = 0.5F * (coefficients * coefficients.transpose() / variance - inverse);
  ArrayXf gradient = ArrayXf::Zero(learnt_.size());
  gradient[placed_.cols()] = slope.trace();
  slope.array() *= -1.5F * (-(3 * distances.array()).sqrt()).exp();
  for (Index t = 0; t < placed_.cols(); ++t) {
    for (Index i = 1; i < n; ++i) {
      gradient[t] +=
          2 * (slope.col(i).head(i).array() * (placed_.col(t).head(i) - placed_(i, t)).square().min(1.0F)).sum();
    }
  }
  gradient = gradient * learnt_.exp() - (learnt_ - usual_) / (1.5F * 1.5F);
  if (!gradient.allFinite()) return;

  // Adam.
  ++steps_;
  momentum_ += 0.4F * (gradient - momentum_);
  magnitude_ += std::max(0.1F, 1.0F / static_cast<float>(steps_)) * (gradient.square() - magnitude_);
  learnt_ += 0.2F * momentum_ / (magnitude_.sqrt() + 0.1F);
}

void Model::condition(std::span<const Sample> samples, std::span<const Point> pending) {
  const Index n = std::ssize(samples);
  MatrixXf covariance = distances_among(samples, pending);
  correlate(covariance.array());
  covariance.diagonal().array() += noise();
  factor_.compute(covariance);

  // The samples alone have the top left corner of the factor.
  const auto lower = factor_.matrixLLT().topLeftCorner(n, n).triangularView<Eigen::Lower>();
  VectorXf losses(covariance.rows());
  for (Index i = 0; i < n; ++i) losses[i] = samples[i].loss;
  const VectorXf ones = lower.solve(VectorXf::Ones(n));
  VectorXf whitened = lower.solve(losses.head(n));
  level_ = ones.dot(whitened) / ones.squaredNorm();
  whitened -= level_ * ones;
  variance_ = (whitened.squaredNorm() + 2) / (static_cast<float>(n) + 2);

  losses.head(n).array() -= level_;
  const Index waiting = std::ssize(pending);
  losses.tail(waiting) =
      (factor_.matrixLLT().bottomLeftCorner(waiting, n) * whitened).cwiseMax(losses.head(n).minCoeff());
  coefficients_ = factor_.solve(losses);
}

Model::Forecast Model::glance(const Point& point) {
  distances_to(point, scratch_);
  correlate(scratch_);
  const float nearest = scratch_.maxCoeff();
  return {.mean = level_ + coefficients_.dot(scratch_.matrix()),
          .deviation = std::sqrt(variance_ * std::max(1 - nearest * nearest / (1 + noise()), 1e-6F))};
}

std::vector<Model::Forecast> Model::forecast(std::span<const Point* const> points) {
  MatrixXf covariance(placed_.rows(), std::ssize(points));
  for (Index i = 0; i < covariance.cols(); ++i) distances_to(*points[i], covariance.col(i).array());
  correlate(covariance.array());
  const VectorXf means = covariance.transpose() * coefficients_;
  factor_.matrixL().solveInPlace(covariance);
  std::vector<Forecast> forecasts;
  for (Index i = 0; i < covariance.cols(); ++i) {
    forecasts.push_back({.mean = level_ + means[i],
                         .deviation = std::sqrt(variance_ * std::max(1 - covariance.col(i).squaredNorm(), 1e-6F))});
  }
  return forecasts;
}

}  // namespace warptune::strategy
