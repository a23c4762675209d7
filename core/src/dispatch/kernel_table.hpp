// The rows that plugins gave, with their strings interned. Fixed once the runtime has started,
// but for where each has been found absent.
#pragma once

#include <atomic>
#include <bitset>
#include <deque>
#include <tensoryard/runtime.hpp>

#include "dispatch/op.hpp"

namespace tensoryard::internal {

class DeviceState;

struct Rule {
  std::bitset<TY_ADDED + sdk::most_added_dtypes> dtypes;
  bool takes_scalar = false;
  std::uint32_t layout = 0;
  std::uint8_t packing = 0;

  [[nodiscard]] bool accepts(Dtype dtype) const { return dtypes[static_cast<std::size_t>(dtype)]; }
  [[nodiscard]] bool allows(std::uint32_t view_layout) const {
    return (layout & ~view_layout) == 0;
  }
};

struct Kernel {
  const Op* op;
  int row;  ///< its place in the table
  std::string plugin;
  std::string name;  ///< with the plugin's in front
  std::string id;    ///< as KernelInfo has it
  std::string device;
  std::vector<Rule> operands;
  Rule result, second_result;
  std::uint8_t options;  ///< a bit for each that it honours
  std::int32_t priority;
  std::uint32_t flags;
  decltype(TyKernel::prepare) prepare;
  TyRun run;
  void* user_data;
  mutable std::uint64_t absent_on = 0;  ///< a bit for each device's index; used atomically

  /// Null if the row takes no such operand.
  [[nodiscard]] const Rule* rule(int index) const;

  /// Whether `prepare` has said TY_ABSENT on the device of this index. Past 63 it is asked again.
  [[nodiscard]] bool is_absent_on(int index) const {
    return index < 64 &&
           (std::atomic_ref(absent_on).load(std::memory_order_relaxed) >> index & 1) != 0;
  }
  void mark_absent_on(int index) const {
    std::atomic_ref(absent_on) |= index < 64 ? std::uint64_t{1} << index : 0;
  }
};

struct Packing {
  std::string name;
  decltype(TyPacking::bytes) bytes;
  TyRun pack;
  TyRun unpack;
  void* user_data;
};

class KernelTable {
 public:
  // These throw if the plugin gave something malformed.
  void add(const std::string& plugin, const TyKernel& row);
  void add(const TyPacking& packing);
  /// Throws if a row names a packing that nobody defined.
  void check_packings() const;

  /// For Config::is_oracle.
  void keep_only_references();

  [[nodiscard]] std::vector<KernelInfo> list() const;
  /// Ids start at 1.
  [[nodiscard]] const Packing& packing(std::uint8_t id) const { return packings_[id - 1]; }

  /// An op's rows for a device, best first: by the first route that matches operands of these
  /// dtypes, then priority, then plugin name.
  [[nodiscard]] std::vector<const Kernel*> ranked(const Op& op, const DeviceState& device,
                                                  std::span<const Dtype> dtypes) const;

  /// Where the table ends, to drop a refused plugin's rows again.
  struct Mark {
    std::size_t kernels, packings;
  };
  [[nodiscard]] Mark mark() const { return {kernels_.size(), packings_.size()}; }
  void roll_back(Mark mark);

 private:
  Rule intern(const TyRule& given);
  std::uint8_t intern_packing(std::string_view name);

  std::deque<Kernel> kernels_;
  std::deque<Packing> packings_;
};

}  // namespace tensoryard::internal
