// Conformance: the same calls on a device and on the reference kernels. This one suite serves every
// backend, from `tensoryard check` and from the tests.
#pragma once

#include "check/cases.hpp"
#include "check/compare.hpp"
#include "check/probes.hpp"
#include "check/trial.hpp"

namespace tensoryard::check {

class Checker {
 public:
  /// With a `plugin`, only calls that use one of its kernels, with no fallback, count.
  Checker(Runtime runtime, Device device, std::string plugin = "");

  /// The ops, and then the probes, that bear on the device and the plugin.
  [[nodiscard]] Words parts() const;
  /// One of those.
  void check_part(const std::string& part, int rounds);

  /// Each of the op's cases in each dtype: once contiguous, with any weights packed too, and
  /// `rounds` times on random views. Then cases made for each row that few of those reached, in
  /// other sizes if need be.
  void check_op(const OpInfo& op, int rounds);
  /// A random case, which may write into a view or into its own operand.
  void check_random(const OpInfo& op, std::string_view outline, std::optional<Dtype> dtype,
                    std::mt19937& generator);
  void check_call(const OpInfo& op, const Words& words, Placing placing = Placing::guarded);

  [[nodiscard]] const Report& report() const { return report_; }
  Report take_report() { return std::exchange(report_, {}); }

  /// Skips the calls that would fall back to the CPU.
  bool skips_fallback = false;
  /// The start of the command that repeats a case.
  std::string command = "tensoryard check";
  /// Is given that command before each case runs.
  std::function<void(const std::string&)> announce = [](const std::string&) {};

 private:
  [[nodiscard]] bool is_ours(const KernelInfo& row) const;
  [[nodiscard]] bool counts(const Explanation& route, bool is_aimed) const;
  [[nodiscard]] std::vector<Dtype> dtypes_for(const OpInfo& op) const;
  /// Whether the op takes a tensor at this position in this format as it is.
  bool reads_blocks(const OpInfo& op, Dtype format, std::size_t position);
  void check_dtype(const OpInfo& op, Dtype dtype, int rounds, std::mt19937& generator);
  void check_row(const OpInfo& op, int row, int rounds, std::mt19937& generator);
  void check_turns(const OpInfo& op, const Words& outlines, int row, int rounds,
                   std::mt19937& generator);
  /// Outlines in sizes that the row takes; none if the search finds none.
  Words outlines_for(const OpInfo& op, int row, std::mt19937& generator);
  bool reaches(const OpInfo& op, const Words& words, int row);
  [[nodiscard]] bool is_absent(int row) const;
  void check_with_any_out(const OpInfo& op, Words words, std::mt19937& generator);
  [[nodiscard]] std::string command_for(std::string_view part, const Words& words) const;
  /// `verdict` gives what is wrong: empty if the case passes, and nothing if it does not count.
  void run_case(std::string_view part, const Words& words,
                const std::function<std::optional<std::string>()>& verdict);

  Runtime runtime_;
  cli::Samples samples_;  // on the oracle
  Device device_;
  std::string plugin_;
  std::vector<KernelInfo> rows_;
  std::vector<int> uses_;  // of each row, by the cases of its own op
  Report report_;
};

}  // namespace tensoryard::check
