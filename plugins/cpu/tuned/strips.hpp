// Vector loops work on strips: runs of adjacent elements. A Stage makes any run of any view look
// like one, by way of a small buffer if it must. So each loop is written once, for the easy case.
#pragma once

#include <tensoryard/sdk/plugin.hpp>
#include <utility>

namespace tensoryard::cpu {

using sdk::Call;
using sdk::View;
using std::int64_t;

/// Dense elements that lie `step` apart.
struct Run {
  std::byte* data;
  Dtype dtype;
  int64_t step = 1;

  [[nodiscard]] Run after(int64_t count) const {
    return {data + (count * step * info(dtype).block_bytes), dtype, step};
  }
};

inline Run run_of(float* values) { return {reinterpret_cast<std::byte*>(values), f32}; }

/// The `cast` op on a run. Each instruction set has one, which ends in `convert_any`.
using Convert = void (*)(const Run& from, const Run& to, int64_t count);
void convert_any(const Run& from, const Run& to, int64_t count);

struct Strip {
  std::byte* data = nullptr;
  Dtype dtype = f32;
  /// Applied to each index. 0 makes a loop read the first vectors again and again.
  int64_t mask = -1;
  /// Write past the caches. The data is then aligned to 64 bytes.
  bool streams = false;
};

/// The floats that vector loops read and write themselves.
constexpr bool is_vector_float(Dtype dtype) { return dtype >= f16 && dtype <= f32; }

/// The dtype in which a vector loop reads a float exactly.
constexpr Dtype as_vector_float(Dtype dtype) { return dtype < f16 ? bf16 : dtype; }

/// Whether a result is too large to be found in a cache by whatever reads it next.
inline bool is_worth_streaming(int64_t count, Dtype dtype) {
  return count * info(dtype).block_bytes >= (24 << 20);
}

/// Below this many elements, waking a thread costs more than it saves.
inline constexpr int64_t elements_per_task = 32768;

/// One thread's way to one view, along runs with a fixed step.
class Stage {
 public:
  static constexpr int64_t capacity = 1024;

  Stage() {}  // NOLINT(modernize-use-equals-default): value-initializing must not clear the buffer

  /// An absent view gives null strips.
  void open(View view, int64_t step, Dtype dtype, Convert convert) {
    base_ = view ? Run{view.base(), view.dtype(), 1} : Run{nullptr, dtype, 0};
    step_ = step;
    size_ = info(base_.dtype).block_bytes * base_.step;
    dtype_ = dtype;
    convert_ = convert;
    is_direct_ = !view || (step == 1 && view.dtype() == dtype);
    repeated_ = -1;
  }

  /// Whether strips are the view's own memory, so that one outlasts the next.
  [[nodiscard]] bool is_direct() const { return is_direct_; }

  /// Whether a strip can be longer than `capacity`.
  [[nodiscard]] bool is_unbounded() const { return is_direct_ || repeats(); }

  /// The elements `first` to `first + count` of the run that starts at the storage's `origin`.
  Strip read(int64_t origin, int64_t first, int64_t count) {
    const Run source = run(origin, first);
    if (is_direct_) {
      return {source.data, dtype_};
    }
    if (!repeats()) {
      convert_(source, buffer(), count);
    } else if (std::exchange(repeated_, origin) != origin) {
      convert_(source, buffer(), widest_access);
    }
    return {buffer_.data(), dtype_, repeats() ? 0 : -1};
  }

  /// Where to write the elements from `first` on. `put` must follow.
  Strip place(int64_t origin, int64_t first, bool may_stream) {
    std::byte* const target = run(origin, first).data;
    return is_direct_ ? Strip{target, dtype_, -1,
                              may_stream && reinterpret_cast<std::uintptr_t>(target) % 64 == 0}
                      : Strip{buffer_.data(), dtype_};
  }
  void put(int64_t origin, int64_t first, int64_t count) {
    if (!is_direct_) {
      convert_(buffer(), run(origin, first), count);
    }
  }

  /// Both, round fill(strip).
  void write(int64_t origin, int64_t first, int64_t count, bool may_stream, auto fill) {
    fill(place(origin, first, may_stream));
    put(origin, first, count);
  }

 private:
  static constexpr int64_t widest_access = 32;  // elements in a pair of vectors

  [[nodiscard]] bool repeats() const { return step_ == 0 && is_vector_float(dtype_); }
  [[nodiscard]] Run run(int64_t origin, int64_t first) const {
    return {base_.data + ((origin + (first * step_)) * size_), base_.dtype, step_};
  }
  Run buffer() { return {buffer_.data(), dtype_}; }

  alignas(64) std::array<std::byte, capacity * sizeof(double)> buffer_;
  Run base_;
  int64_t step_;
  int64_t size_;      // of an element; 0 if the view is absent
  int64_t repeated_;  // the element that the buffer repeats
  Convert convert_;
  Dtype dtype_;
  bool is_direct_;
};

/// Makes streamed writes visible to other threads.
inline void finish_streaming() {
#ifdef __x86_64__
  __builtin_ia32_sfence();
#endif
}

}  // namespace tensoryard::cpu
