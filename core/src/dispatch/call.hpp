// One call of an op, from its arguments to its inferred result.
#pragma once

#include <boost/container/small_vector.hpp>

#include "dispatch/op.hpp"
#include "runtime/errors.hpp"
#include "tensor/storage.hpp"

namespace tensoryard::internal {

struct Call {
  /// Finds the device. An operand that is an unset Tensor is absent.
  Call(const Op& op, std::span<const Operand> given, const Tensor& out, std::optional<Dtype> dtype,
       const std::optional<Device>& requested = std::nullopt);
  Call(const Op& op, std::initializer_list<Operand> given, const auto& options)
      : Call(op, std::span(given), options.out, options.dtype) {}
  /// The same inferred call on other tensors of the same shapes.
  Call(const Call& call, std::span<const Tensor> adapted, const DevicePointer& device);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() = default;

  [[nodiscard]] bool has(int index) const { return operands[index] != nullptr; }
  /// An unset Tensor if the operand is absent.
  [[nodiscard]] const Tensor& operator[](int index) const {
    return has(index) ? *operands[index] : absent;
  }
  [[nodiscard]] bool is_scalar(int index) const {
    return has(index) && storage_of(*operands[index]).by_value != 0;
  }
  [[nodiscard]] const OperandInfo& operand_info(int index) const {
    return op->info.operands[std::min<std::size_t>(index, op->info.operands.size() - 1)];
  }
  [[nodiscard]] int operand_count() const { return static_cast<int>(operands.size()); }
  /// As in "x: bf16[4,512]".
  [[nodiscard]] std::string describe(int index) const;
  /// As in "add(a: f32[2], b: 1.5)".
  [[nodiscard]] std::string describe() const;

  void set(int option, const Scalar& value);

  /// Checks and infers, routes, adapts, allocates and runs.
  Tensor dispatch();
  /// The same, but only on a row of this name or id.
  Tensor dispatch_to(std::string_view kernel);
  /// The same, after setting the op's options in order. An empty optional leaves the default.
  Tensor dispatch(const auto& first, const auto&... rest) {
    int option = 0;
    set_typed(option++, first);
    (set_typed(option++, rest), ...);
    return dispatch();
  }

  // ---- For an op's definition ----

  template <class... Args>
  void require(bool holds, ErrorCode code, fmt::format_string<const Args&...> text,
               const Args&... args) const {
    if (!holds) [[unlikely]] {
      refuse(code, text, fmt::make_format_args(args...));
    }
  }
  /// For shapes.
  template <class... Args>
  void require(bool holds, fmt::format_string<const Args&...> text, const Args&... args) const {
    require(holds, ErrorCode::shape, text, args...);
  }

  void replace(int index, Tensor tensor);
  void replace(int index, const Scalar& scalar);
  void broadcast(int index, const Shape& target);
  /// Broadcasts all operands to one shape, which becomes the result's.
  void broadcast_all();
  /// The dtype that an operand's values count as: for a quantized one, the dense floats' or f32.
  [[nodiscard]] Dtype value_dtype(int index) const;
  /// Sets the result's and the working dtype to the one asked for, which must be a float, or else
  /// to `natural`.
  void returns_float(Dtype natural);
  /// Sets the result's dtype, and refuses any other that was asked for.
  void returns_only(Dtype only);
  /// Has the formula read quantized operands in `value_dtype`, rather than exactly.
  void reads_quantized_like_the_rest();
  /// Checks the first option as an axis, and counts it from the front.
  int axis_option(int rank);

  // ---- For an op's decomposition ----

  /// An operand as the formula reads it: dense, or unset if absent.
  [[nodiscard]] Tensor value(int index) const;
  [[nodiscard]] ResultOptions result_options() const {
    return {dtype, out != nullptr ? *out : absent};
  }

  const Op* op;
  boost::container::small_vector<const Tensor*, 5> operands;  ///< null where absent
  std::array<TyValue, most_options> options;
  std::uint8_t given_options = 0;  ///< a bit for each that the caller set
  std::uint8_t moved_options = 0;  ///< a bit for each that a row must honour
  const Tensor* out = nullptr;
  std::optional<Dtype> asked_dtype;
  const Shape* asked_shape = nullptr;
  const DevicePointer* device = nullptr;  ///< held by one of the caller's arguments

  // Set by `infer`.
  Shape shape;
  Dtype dtype = f32;
  Dtype working = f32;
  Dtype quantized_as = f32;  ///< what the formula reads a quantized operand as

  struct Second {
    Dtype dtype = i64;
    Shape shape;
    Tensor made;  ///< by `dispatch`: always new, and on the call's device
  };
  /// The caller's, if the op has two results. `infer` sets its dtype and shape.
  Second* second = nullptr;

  static inline const Tensor absent;

 private:
  template <class T>
  void set_typed(int option, const T& value) {
    if constexpr (std::is_enum_v<T>) {
      set(option, static_cast<int>(value));
    } else if constexpr (std::convertible_to<T, Scalar>) {
      set(option, value);
    } else if (value) {
      set_typed(option, *value);
    }
  }

  [[noreturn]] void refuse(ErrorCode code, fmt::string_view text, fmt::format_args args) const;
  void place(const DevicePointer& candidate);
  void place_among_others(const DevicePointer& candidate);
  void check_kind(int index) const;

  std::array<Tensor, 5> replacements_;
};

/// The value of a scalar operand.
Scalar scalar_of(const Tensor& operand);

}  // namespace tensoryard::internal
