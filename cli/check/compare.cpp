#include "check/compare.hpp"

#include <fmt/format.h>

#include <cmath>

namespace tensoryard::check {
namespace {

using Values = std::vector<double>;

/// The gap between 1 and the next value, but no less than what f32 and f64 functions may be off by.
double coarseness(Dtype dtype) {
  constexpr std::array steps{0x1p-3, 0x1p-2, 0x1p-10, 0x1p-7, 1e-5, 1e-12};
  return is_float(dtype) ? steps[static_cast<TyDtype>(dtype) - TY_F8_E4M3] : 0;
}

bool are_alike(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

std::string first_failure(const auto& got, const auto& wanted, auto agree) {
  const auto [bad, good] = std::ranges::mismatch(got, wanted, agree);
  return bad == got.end() ? ""
                          : fmt::format("element {} is {}, not {}", bad - got.begin(), *bad, *good);
}

double distance(const Values& a, const Values& b) {
  double squares = 0;
  for (std::size_t index = 0; index < a.size(); ++index) {
    squares += are_alike(a[index], b[index]) ? 0 : (a[index] - b[index]) * (a[index] - b[index]);
  }
  return std::sqrt(squares);
}

/// Few values may all happen to be small, so each counts as `typical` at least. The bounds are for
/// 1024 values or more; the error of fewer strays further from its mean.
std::string beyond_l2_bound(const Values& got, const Values& wanted, double bound, double typical) {
  const auto count = static_cast<double>(got.size());
  double squares = 0;
  for (const double value : wanted) {
    squares += std::isfinite(value) ? value * value : 0;
  }
  const double error = distance(got, wanted);
  const double size = std::max(std::sqrt(squares), count < 1024 ? typical * std::sqrt(count) : 0);
  bound *= count < 1024 ? 1 + (2 / std::sqrt(count)) : 1;
  return got.empty() || error <= bound * size
             ? ""
             : fmt::format("the relative L2 error is {:.2g}; the bound is {:.2g}", error / size,
                           bound);
}

std::string product_shortfall(const Tensor& result, cli::Arguments& reference, bool is_fast) {
  const std::vector<Tensor> operands = reference.tensors();
  const auto is_wide = [](const Tensor& tensor) {
    return tensor.dtype() == f32 || tensor.dtype() == f64;
  };
  const double bound =
      is_fast ? 1e-2
              : (is_wide(operands[0]) && is_wide(operands[1]) && is_wide(result) ? 1e-5 : 4e-3);
  reference.named.erase("out");
  reference.named.insert_or_assign("dtype", f64);
  return beyond_l2_bound(result.to_vector<double>(), reference.call()[0].to_vector<double>(), bound,
                         std::sqrt(static_cast<double>(operands[0].extent(-1))));
}

/// The narrowest float in a call sets the size of the roundings that may fall the other way.
std::string sum_shortfall(const Tensor& result, const Tensor& expected,
                          const std::vector<Tensor>& operands) {
  double bound = coarseness(result.dtype());
  for (const Tensor& operand : operands) {
    bound = std::max(
        bound, operands.size() > 1 ? coarseness(promote(operand.dtype(), operand.dtype())) : 0);
  }
  const double terms = static_cast<double>(operands[0].count()) /
                       static_cast<double>(std::max<std::int64_t>(1, result.count()));
  return beyond_l2_bound(result.to_vector<double>(), expected.to_vector<double>(), bound,
                         terms > 1 ? 0.1 : 0);
}

std::string quantizer_shortfall(const Tensor& result, const Tensor& expected,
                                const Values& source) {
  const double error = distance(result.to_vector<double>(), source);
  const double allowed = distance(expected.to_vector<double>(), source);
  return error <= 1.02 * allowed
             ? ""
             : fmt::format("its error is {:.3g}, and the reference's {:.3g}", error, allowed);
}

/// A second result holds indices, so it must be exact.
std::string second_shortfall(const std::vector<Tensor>& results, const Tensor& expected) {
  const Tensor& second = results[1];
  if (second.dtype() != expected.dtype() || second.shape() != expected.shape()) {
    return "the second result is " + to_string(second);
  }
  const std::string wrong = first_difference(second, expected);
  return wrong.empty() ? "" : "in the second result, " + wrong;
}

}  // namespace

Runtime reference_runtime(const Runtime& runtime) {
  Config config = runtime.config();
  config.is_oracle = true;
  config.threads = 0;
  config.log = LogLevel::off;
  config.backend["cpu"] = {{"kernels", "reference"}};
  config.routes = {{.backend = "cpu"}};
  config.adapt.clear();
  config.require.clear();
  config.disable.clear();
  const std::vector<KernelInfo> rows = runtime.kernels();
  for (const PluginInfo& plugin : runtime.plugins()) {
    const auto defines = [&](const KernelInfo& row) {
      return row.plugin == plugin.name && row.is_reference;
    };
    if (plugin.name != "cpu" && std::ranges::none_of(rows, defines)) {
      config.disable.push_back(plugin.name);
      config.optional.append_range(plugin.kinds);  // it may name them
    }
  }
  return Runtime(config);
}

std::string first_difference(const Tensor& result, const Tensor& expected) {
  if (is_quantized(result.dtype()) && result.is_contiguous() && !result.is_packed()) {
    return first_difference(result.bytes(), expected.bytes());
  }
  if (is_integer(result.dtype())) {
    return first_failure(result.to_vector<std::int64_t>(), expected.to_vector<std::int64_t>(),
                         std::equal_to{});
  }
  return first_failure(result.to_vector<double>(), expected.to_vector<double>(), are_alike);
}

std::string shortfall(const std::vector<Tensor>& results, cli::Arguments& reference, bool is_fast) {
  const Tensor& result = results[0];
  if (reference.op.accuracy == Accuracy::product) {
    return product_shortfall(result, reference, is_fast);
  }
  const std::vector<Tensor> operands = reference.tensors();
  const Values source =
      reference.op.accuracy == Accuracy::quantized ? operands[0].to_vector<double>() : Values();
  const std::vector<Tensor> wanted = reference.call();
  const Tensor& expected = wanted[0];
  if (results.size() > 1) {
    if (std::string wrong = second_shortfall(results, wanted[1]); !wrong.empty()) {
      return wrong;
    }
  }
  if (reference.op.accuracy == Accuracy::quantized && result.dtype() != q8_0) {
    return quantizer_shortfall(result, expected, source);
  }
  if (reference.op.accuracy == Accuracy::exact || !is_float(result.dtype())) {
    return first_difference(result, expected);
  }
  if (reference.op.accuracy == Accuracy::summed) {
    return sum_shortfall(result, expected, operands);
  }
  const double step = coarseness(result.dtype());
  const double near_zero = result.dtype() == f64 ? 1e-15 : 2e-7;
  return first_failure(result.to_vector<double>(), expected.to_vector<double>(),
                       [&](double got, double wanted) {
                         return are_alike(got, wanted) ||
                                std::abs(got - wanted) <=
                                    (step * std::min(std::abs(got), std::abs(wanted))) + near_zero;
                       });
}

}  // namespace tensoryard::check
