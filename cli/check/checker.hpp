// Conformance: the same calls on a device and on the reference kernels. This one suite serves every
// backend, from `tensoryard check` and from the tests.
#pragma once

#include "check/cases.hpp"

namespace tensoryard::check {

struct Report {
  int passed = 0;
  int skipped = 0;                    ///< they need the CPU by design, and the config denies that
  std::vector<std::string> failures;  ///< each a command that shows it, and what went wrong
};

class Checker {
 public:
  /// With a `plugin`, only calls that use one of its kernels count.
  Checker(Runtime runtime, Device device, std::string plugin = "");

  /// Each of the op's cases in each dtype: once contiguous, with any weights packed too, and
  /// `rounds` times on random views.
  void check_op(const OpInfo& op, int rounds);
  /// A random case, which may write into a view or into its own operand.
  void check_random(const OpInfo& op, std::string_view outline, std::optional<Dtype> dtype,
                    std::mt19937& generator);
  /// One call. It passes if the answers agree, or both sides refuse it alike; and `explain` must
  /// succeed exactly when the call does.
  void check_call(const OpInfo& op, const Words& words);

  [[nodiscard]] const Report& report() const { return report_; }

 private:
  /// Whether the op takes a tensor at this position in this format as it is.
  [[nodiscard]] bool reads_blocks(const OpInfo& op, Dtype format, std::size_t position) const;
  /// Empty if the call passes, and nothing if it does not count.
  std::optional<std::string> judge(const OpInfo& op, const Words& words);

  Runtime runtime_;
  Runtime oracle_;
  Device device_;
  std::string plugin_;
  Report report_;
};

/// A runtime with the reference kernels alone, found where `runtime` finds its plugins.
Runtime reference_runtime(const Runtime& runtime);

}  // namespace tensoryard::check
