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
  template <class T = std::byte>
  T* take(std::int64_t count) {
    constexpr std::int64_t alignment = 256;
    const std::int64_t bytes = count * std::int64_t{sizeof(T)};
    const std::int64_t first = std::exchange(used_, used_ + sdk::round_up(bytes, alignment));
    return runs ? reinterpret_cast<T*>(call.scratch() + first) : nullptr;
  }

  /// A row-major tensor in the shape of `like`, valid while the job lives.
  TyTensor temporary(sdk::View like, Dtype dtype) {
    return placed(like,
                  {.bytes = byte_size(dtype, like.count()), .dtype = static_cast<TyDtype>(dtype)});
  }

  /// Room for rows like those of `like` in the panel packing.
  TyTensor packed_temporary(sdk::View like) {
    const std::int64_t columns = like.extent(-1);
    const std::int64_t rows = like.count() / columns;
    return placed(like, {.bytes = packed_bytes(like.dtype(), rows, columns),
                         .dtype = static_cast<TyDtype>(like.dtype()),
                         .matrices = 1,
                         .rows = rows,
                         .columns = columns,
                         .packing = panel_packing});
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
  TyTensor placed(sdk::View like, const TyStorage& wanted) {
    TyStorage& storage = storages_.at(temporaries_++) = wanted;
    storage.size = sizeof storage;
    storage.buffer = take(storage.bytes);
    TyTensor tensor = like.raw();
    tensor.storage = &storage;
    tensor.offset = 0;
    for (std::int64_t axis = tensor.rank - 1, stride = 1; axis >= 0; --axis) {
      tensor.strides[axis] = std::exchange(stride, stride * tensor.shape[axis]);
    }
    return tensor;
  }

  std::array<TyStorage, 4> storages_;
  std::size_t temporaries_ = 0;
  std::int64_t used_ = 0;
};

}  // namespace tensoryard::cuda
