// A Gaussian process over the points of a space. Two points correlate by the weighted distance between their traits.
#pragma once

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <span>
#include <unordered_map>
#include <vector>

#include "tuner/search/strategy/history.h"
#include "tuner/search/strategy/strategy.h"
#include "tuner/search/strategy/traits.h"

namespace warptune::strategy {

class Model {
 public:
  struct Forecast {
    float mean = 0;
    float deviation = 0;
  };

  explicit Model(const std::vector<Axis>& axes);

  /// Moves the traits' weights one step towards those that explain the samples best. Call condition() afterwards.
  void learn(std::span<const Sample> samples);

  /// Bases forecasts on these samples, which must not be empty. The points that are `pending` are taken to come out
  /// as forecast, but no better than the best sample.
  void condition(std::span<const Sample> samples, std::span<const Point> pending);

  /// The exact mean and an upper bound of the deviation, in time linear in the samples.
  Forecast glance(const Point& point);
  /// In time quadratic in the samples.
  std::vector<Forecast> forecast(std::span<const Point* const> points);

 private:
  /// Makes these the known points, and returns the squared distances among them.
  Eigen::MatrixXf place(std::span<const Sample> samples, std::span<const Point> pending);
  const Eigen::ArrayXf& distances_on(size_t axis, int value);
  void distances_to(const Point& point, Eigen::Ref<Eigen::ArrayXf> sum);
  void factorize(Eigen::MatrixXf distances);
  /// Sets the level and the variance. Returns the samples' losses less the level, solved by the lower factor.
  Eigen::VectorXf whiten(std::span<const Sample> samples);
  [[nodiscard]] float noise() const;
  [[nodiscard]] float deviation(float explained_share) const;

  std::vector<Trait> traits_;
  std::vector<size_t> varying_axes_;
  Eigen::ArrayXf usual_, learnt_;        ///< Logarithms: of each trait's weight, and last of the noise's variance.
  Eigen::ArrayXf momentum_, magnitude_;  ///< Of the gradient, as in Adam.
  int steps_ = 0;

  Eigen::ArrayXXf placed_;  ///< A row for each known point, and a column for each trait.
  /// By axis and value, that axis's part of the squared distance to each known point. Filled as needed.
  std::vector<std::unordered_map<int, Eigen::ArrayXf>> distances_;
  Eigen::LLT<Eigen::MatrixXf> factor_;
  Eigen::VectorXf coefficients_;
  Eigen::ArrayXf scratch_;
  float level_ = 0;
  float variance_ = 1;
};

}  // namespace warptune::strategy
