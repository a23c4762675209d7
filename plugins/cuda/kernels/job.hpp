// A call that takes several launches, with temporaries in its scratch.
//
// One function serves `run` and, as a rehearsal that only counts bytes, `prepare`. So the two
// agree, as long as no choice depends on an address.
#pragma once

#include <utility>

#include "kernels/kernels.hpp"

namespace tensoryard::cuda {

class Job {
 public:
  Job(const sdk::Call& call, bool runs) : call(call), runs(runs) {}

  /// Null in a rehearsal.
  std::byte* take(std::int64_t bytes) {
    constexpr std::int64_t alignment = 256;
    const std::int64_t first = std::exchange(used_, used_ + sdk::round_up(bytes, alignment));
    return runs ? call.scratch() + first : nullptr;
  }

  /// A row-major tensor in the shape of `like`, valid while the job lives.
  TyTensor temporary(sdk::View like, Dtype dtype) {
    TyStorage& storage = storages_.at(temporaries_++);
    storage = {.size = sizeof(TyStorage), .dtype = static_cast<TyDtype>(dtype)};
    storage.bytes = byte_size(dtype, like.count());
    storage.buffer = take(storage.bytes);
    TyTensor tensor = like.raw();
    tensor.storage = &storage;
    tensor.offset = 0;
    for (std::int64_t axis = tensor.rank - 1, stride = 1; axis >= 0; --axis) {
      tensor.strides[axis] = std::exchange(stride, stride * tensor.shape[axis]);
    }
    return tensor;
  }

  void cast(sdk::View source, sdk::View target) const {
    if (runs && target.count() > 0) {
      cast_into(call, source, target);
    }
  }

  TyTensor copy_as(sdk::View source, Dtype dtype) {
    const TyTensor copy = temporary(source, dtype);
    cast(source, copy);
    return copy;
  }

  template <void (*Work)(Job&)>
  static std::optional<std::int64_t> prepare(const sdk::Call& call) {
    Job job(call, false);
    Work(job);
    return job.used_;
  }

  template <void (*Work)(Job&)>
  static void run(const sdk::Call& call) {
    Job job(call, true);
    Work(job);
  }

  const sdk::Call& call;
  const bool runs;

 private:
  std::array<TyStorage, 4> storages_;
  std::size_t temporaries_ = 0;
  std::int64_t used_ = 0;
};

}  // namespace tensoryard::cuda
