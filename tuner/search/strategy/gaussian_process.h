// A Gaussian process over the points of a space. Two points correlate by the weighted distance between their features.
#pragma once

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <span>
#include <unordered_map>
#include <vector>

#include "tuner/search/strategy/features.h"
#include "tuner/search/strategy/history.h"
#include "tuner/search/strategy/strategy.h"

namespace warptune::strategy {

class GaussianProcess {
 public:
  struct Prediction {
    float mean = 0;
    float deviation = 0;
  };

  explicit GaussianProcess(const std::vector<Axis>& axes);

  /// Moves the features' weights one step towards those that explain the samples best. Call condition() afterwards.
  void learn(std::span<const TrainingPoint> samples);

  /// Bases predictions on these samples, which must not be empty. The points that are `pending` are taken to come out
  /// as predicted, but no better than the best sample.
  void condition(std::span<const TrainingPoint> samples, std::span<const Point> pending);

  /// Gives the exact mean and an upper bound of the deviation, in time linear in the samples.
  Prediction estimate(const Point& point);
  /// Gives the exact mean and deviation, in time quadratic in the samples.
  std::vector<Prediction> predict(std::span<const Point* const> points);

 private:
  /// Makes these the known points, and returns the squared distances among them.
  Eigen::MatrixXf set_known_points(std::span<const TrainingPoint> samples, std::span<const Point> pending);
  const Eigen::ArrayXf& distances_on(size_t axis, int value);
  void distances_to(const Point& point, Eigen::Ref<Eigen::ArrayXf> sum);
  void factorize(Eigen::MatrixXf distances);
  /// Sets the mean and the variance. Returns the samples' losses less the mean, solved by the lower factor.
  Eigen::VectorXf whiten(std::span<const TrainingPoint> samples);
  [[nodiscard]] float noise() const;
  [[nodiscard]] float deviation(float explained_share) const;

  std::vector<Feature> features_;
  std::vector<size_t> varying_axes_;
  Eigen::ArrayXf prior_, learnt_;        ///< The logarithm of each feature's weight, then of the noise's variance.
  Eigen::ArrayXf momentum_, magnitude_;  ///< The gradient's first and second moments, as in Adam.
  int steps_ = 0;

  Eigen::ArrayXXf known_;  ///< A row for each known point, and a column for each feature.
  /// By axis and value, that axis's part of the squared distance to each known point. It is filled as needed.
  std::vector<std::unordered_map<int, Eigen::ArrayXf>> distances_;
  Eigen::LLT<Eigen::MatrixXf> factor_;
  Eigen::VectorXf coefficients_;
  Eigen::ArrayXf scratch_;
  float mean_ = 0;
  float variance_ = 1;
};

}  // namespace warptune::strategy
