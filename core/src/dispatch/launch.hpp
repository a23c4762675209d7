// Handing tensors to a plugin's function, in order with other work on them.
#pragma once

#include <boost/container/small_vector.hpp>

#include "dispatch/context.hpp"
#include "dispatch/kernel_table.hpp"
#include "tensor/storage.hpp"

namespace tensoryard::internal {

class Launch {
 public:
  Launch(const DevicePointer& device, std::span<const Tensor* const> operands, const Tensor& result,
         void* user_data);
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;
  ~Launch() = default;

  void set_options(std::span<const TyValue> options, Dtype working) {
    call_.options = options.data();
    call_.option_count = static_cast<std::int32_t>(options.size());
    call_.working = static_cast<TyDtype>(working);
  }

  void add_second(const Tensor& result) {
    second_ = &result;
    results_[1] = &raw(result);
    call_.result_count = 2;
  }

  /// False if the kernel declines.
  bool prepare(const Kernel& kernel);
  void run(TyRun function, Label label);
  /// The same, with the scratch that `prepare` asked for, or an unset tensor.
  void run_with(const Tensor& scratch, TyRun function, Label label);

  /// Adds the records of the storages that it reads and writes.
  void list_uses(const Tensor& scratch, auto& read, auto& written) const {
    for (const Tensor* operand : operands_) {
      if (operand != nullptr && storage_of(*operand).by_value == 0) {
        read.push_back(&root_of(*operand).uses);
      }
    }
    for (const Tensor* tensor : {&result_, second_, &scratch}) {
      if (tensor != nullptr && *tensor) {
        written.push_back(&root_of(*tensor).uses);
      }
    }
  }

  /// For a caller that has ordered those uses itself.
  void queue_on(void* stream, void* native, const Tensor& scratch, TyRun function,
                std::string_view context);

 private:
  void submit(const Tensor& scratch, TyRun function, std::string_view context);
  void queue(TyRun function, std::string_view context);

  const DevicePointer& device_;
  std::span<const Tensor* const> operands_;
  const Tensor& result_;
  const Tensor* second_ = nullptr;
  boost::container::small_vector<const TyTensor*, 5> views_;  // the operands'
  std::array<const TyTensor*, 2> results_;
  std::int64_t scratch_bytes_ = 0;
  TyCall call_;
};

}  // namespace tensoryard::internal
