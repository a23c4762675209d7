#pragma once

#include <cstring>
#include <functional>
#include <optional>
#include <ranges>
#include <tensoryard/device.hpp>
#include <tensoryard/dtype.hpp>
#include <tensoryard/shape.hpp>

namespace tensoryard {

namespace internal {
/// Raises `out_of_memory` in place of std::bad_alloc, and allocates nothing.
[[noreturn]] TY_API void refuse_no_heap();
TY_API const DtypeInfo* added_dtypes();
/// Lets `info` and `name` know plugins' dtypes, in every program or library that includes this.
inline const bool knows_added_dtypes = (sdk::added_dtypes = added_dtypes()) != nullptr;
}  // namespace internal

/// NumPy's start:stop:step. Negative positions count from the end, and are clipped to the axis.
struct Slice {
  std::optional<std::int64_t> start;
  std::optional<std::int64_t> stop;
  std::int64_t step = 1;
};

/// A view of shared storage; copying one copies no data. Negative axes count from the back.
class TY_API Tensor {
 public:
  /// No tensor: how an optional operand is left out.
  Tensor() noexcept {
    view_.storage = nullptr;
    view_.rank = 0;
  }
  Tensor(const Tensor& other) noexcept {
    std::memcpy(&view_, &other.view_, sizeof view_);
    if (*this) {
      retain();
    }
  }
  Tensor(Tensor&& other) noexcept {
    std::memcpy(&view_, &other.view_, sizeof view_);
    other.view_.storage = nullptr;
  }
  Tensor& operator=(Tensor other) noexcept {
    const TyStorage* const replaced = view_.storage;
    std::memcpy(&view_, &other.view_, sizeof view_);
    other.view_.storage = replaced;
    return *this;
  }
  ~Tensor() {
    if (*this) {
      release();
    }
  }

  explicit operator bool() const noexcept { return view_.storage != nullptr; }

  [[nodiscard]] Dtype dtype() const { return Dtype{view().storage->dtype}; }
  [[nodiscard]] int rank() const { return view().rank; }
  [[nodiscard]] Shape shape() const { return std::span(view_.shape, rank()); }
  [[nodiscard]] std::int64_t extent(int axis) const;
  /// The number of elements.
  [[nodiscard]] std::int64_t count() const;
  /// Strides and offset are in elements, for quantized and packed tensors too.
  [[nodiscard]] Shape strides() const { return std::span(view_.strides, rank()); }
  [[nodiscard]] std::int64_t offset() const { return view().offset; }
  [[nodiscard]] Device device() const;
  [[nodiscard]] bool is_on_host() const;
  [[nodiscard]] bool is_contiguous() const;
  [[nodiscard]] bool is_packed() const { return view().storage->packing != nullptr; }
  [[nodiscard]] bool is_read_only() const;

  // Views, which copy nothing.
  [[nodiscard]] Tensor slice(int axis, Slice range) const;
  /// Drops `axis` by fixing it at `index`.
  [[nodiscard]] Tensor select(int axis, std::int64_t index) const;
  Tensor operator[](std::int64_t index) const { return select(0, index); }
  [[nodiscard]] Tensor transpose(int first, int second) const;
  [[nodiscard]] Tensor permute(const Shape& order) const;
  [[nodiscard]] Tensor flip(int axis) const { return slice(axis, {.step = -1}); }
  [[nodiscard]] Tensor broadcast_to(const Shape& target) const;
  [[nodiscard]] Tensor unsqueeze(int axis) const;
  [[nodiscard]] Tensor squeeze(int axis) const;
  /// Any view that stays inside the storage.
  [[nodiscard]] Tensor as_strided(const Shape& shape, const Shape& strides,
                                  std::int64_t offset) const;
  /// The stored bytes as u8, along the last axis. That axis must have stride 1 and whole blocks.
  [[nodiscard]] Tensor bytes() const;

  // These copy only if they must. A copy of a quantized view is f32.
  /// One extent may be -1, for whatever is left.
  [[nodiscard]] Tensor reshape(const Shape& shape) const;
  [[nodiscard]] Tensor contiguous() const;

  /// The same values on `device`, still quantized and packed if they were.
  [[nodiscard]] Tensor to(const Device& device) const;

  /// The address of the first element of an unpacked tensor on the host.
  [[nodiscard]] const void* data() const;
  [[nodiscard]] void* mutable_data() const;

  /// The values in row-major order, cast to T. Waits for them, and raises any fault.
  template <sdk::Element T>
  [[nodiscard]] std::vector<T> to_vector() const try {
    std::vector<std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>> values(count());
    read(sdk::dtype_of<T>, values.data());
    if constexpr (std::is_same_v<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  } catch (const std::bad_alloc&) {
    internal::refuse_no_heap();
  }

  /// The only element.
  template <sdk::Element T>
  [[nodiscard]] T item() const {
    return reshape({}).to_vector<T>()[0];
  }

 private:
  friend internal::Access;

  [[nodiscard]] const TyTensor& view() const {
    if (!*this) {
      refuse_no_tensor();
    }
    return view_;
  }
  [[noreturn]] static void refuse_no_tensor();
  void retain() const noexcept;
  void release() const noexcept;
  void read(Dtype dtype, void* values) const;

  TyTensor view_;  // handed to kernels as it is
};

/// As in "bf16[4,512]".
TY_API std::string to_string(const Tensor& tensor);

/// A tensor with unset contents.
TY_API Tensor empty(const Shape& shape, Dtype dtype, const Device& device);
TY_API Tensor zeros(const Shape& shape, Dtype dtype, const Device& device);

/// A copy of row-major elements or blocks.
TY_API Tensor from_bytes(std::span<const std::byte> bytes, const Shape& shape, Dtype dtype,
                         const Device& device);

/// A copy of row-major values, whose type gives the dtype.
template <std::ranges::contiguous_range Values>
  requires sdk::Element<std::ranges::range_value_t<Values>>
Tensor from_host(const Values& values, const Shape& shape, const Device& device) {
  return from_bytes(std::as_bytes(std::span(values)), shape,
                    sdk::dtype_of<std::ranges::range_value_t<Values>>, device);
}

struct BorrowOptions {
  std::optional<Shape> strides;  ///< in elements; row-major if not given
  std::int64_t byte_offset = 0;  ///< of the first element
  bool read_only = false;
  /// Runs once, after the last view is gone and the work queued on it has ended. It must not throw,
  /// and does not run if `borrow` does.
  std::function<void()> release;
};

/// A tensor over the app's memory. `buffer` is an address on the host, and the backend's own kind
/// of handle on other devices.
TY_API Tensor borrow(void* buffer, const Shape& shape, Dtype dtype, const Device& device,
                     BorrowOptions options = {});

/// The same values, read-only, in the layout liked best by the plugin that `linear` routes to. If
/// that plugin has none for them, the tensor itself.
TY_API Tensor pack(const Tensor& weights);

}  // namespace tensoryard
