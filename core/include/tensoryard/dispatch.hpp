// Ops by name: what each takes, calling one, and seeing the route that a call would take.
#pragma once

#include <tensoryard/ops.hpp>

namespace tensoryard {

namespace internal {
class Guards;
}

struct OperandInfo {
  enum class Kind : std::uint8_t {
    values,     ///< any dtype
    floats,     ///< a float or quantized dtype
    ids,        ///< any integer dtype
    condition,  ///< bool
  };

  /// The extent that ids must stay below.
  struct Bound {
    int operand = -1;  ///< -1 for the one before
    int axis = 0;
  };
  static constexpr int by_option = -1;  ///< the axis that the op's `axis` names

  std::string_view name;
  Kind kind = Kind::values;
  bool is_optional = false;
  bool takes_scalar = false;
  bool repeats = false;     ///< one or more
  bool is_written = false;  ///< it is the result, unless `out` is given
  Bound bound;
};

struct OptionInfo {
  enum class Kind : std::uint8_t { integer, number, flag, choice, shape };

  std::string_view name;
  Kind kind;
  std::optional<Scalar> default_value;  ///< an index, for a choice
  std::vector<std::string_view> choices;
};

/// How closely a backend must agree with the reference kernel. docs/ops.md gives the bounds.
enum class Accuracy : std::uint8_t {
  exact,      ///< the same bits
  rounded,    ///< each value to within its dtype's rounding
  summed,     ///< to within the rounding of a sum, in the L2 norm
  product,    ///< as `precision` promises
  quantized,  ///< no more error than the reference's
};

/// Every op also takes `dtype`, `device` and `out`.
struct OpInfo {
  std::string_view name;
  std::string_view summary;
  std::vector<OperandInfo> operands;
  std::vector<OptionInfo> options;
  /// Calls that cover the op, as command-line arguments with the dtypes left out.
  std::vector<std::string_view> cases;
  Accuracy accuracy = Accuracy::exact;
  int result_count = 1;  ///< or 2; `dtype` and `out` are then the first's
};

/// These two list what is built in, then what plugins have brought to any runtime so far.
TY_API std::vector<const OpInfo*> ops();
TY_API std::vector<Dtype> known_dtypes();
/// These two suggest the nearest name if there is no such one.
TY_API const OpInfo& find_op(std::string_view name);
TY_API Dtype dtype_named(std::string_view name);

/// An operand or an option. A choice or a dtype may be given by its name.
using Value = std::variant<Tensor, Scalar, std::string, Dtype, Shape, Device>;
/// Options, and operands by name.
using Named = std::map<std::string, Value, std::less<>>;

/// Calls an op by name, and gives its results. With `kernel`, a name that `explain` gives, only
/// rows of that name may run it; with a KernelInfo's `id`, only that row.
TY_API std::vector<Tensor> call(std::string_view op, const std::vector<Value>& operands,
                                const Named& named = {});

/// As a Value, but the caller keeps what it refers to, so that making one costs nothing.
struct Argument {
  std::string_view name;  ///< empty for the next operand
  /// A null tensor leaves an optional operand out.
  std::variant<const Tensor*, Scalar, std::string_view, Dtype, Shape, const Device*> value;
};

/// `call` for language bindings: it touches no heap. The second result is unset for most ops.
TY_API std::array<Tensor, 2> call(const OpInfo& op, std::span<const Argument> arguments);

/// One thing that a call does: a routing step, or running a kernel.
struct Action {
  int depth = 0;             ///< 0 for the call's own; a step's work follows it, one deeper
  std::optional<Step> step;  ///< none for a kernel
  std::string subject;       ///< what the step works on, or the kernel's op
  std::string kernel;        ///< as in "cpu/avx2"
  std::string device;
  int row = -1;  ///< the kernel's place in Runtime::kernels()
};

struct TY_API Explanation {
  std::string call;  ///< as in "linear(x: f32[4,256], w: q4_k[8,256])"
  Dtype dtype;       ///< of the first result
  Shape shape;
  std::vector<Action> actions;  ///< none if the result is empty

  [[nodiscard]] bool takes(Step step) const;
  /// True if one kernel takes the call as it is.
  [[nodiscard]] bool is_native() const;
};

/// What `call` would do, without doing it. It throws what `call` would, unless the cause lies in
/// the data or in a lack of memory.
TY_API Explanation explain(std::string_view op, const std::vector<Value>& operands,
                           const Named& named = {});
TY_API Explanation explain(const OpInfo& op, std::span<const Argument> arguments);

/// One line for the call, and one for each action.
TY_API std::string to_string(const Explanation& explanation);

/// For testing kernels. While it lives, it keeps all that this thread's calls allocate: results,
/// temporaries and scratch. Each lies between guard bytes, and its first MiB starts as 0xff, which
/// is NaN in every float dtype. A capture is not guarded.
class TY_API GuardScope {
 public:
  GuardScope();
  ~GuardScope();
  GuardScope(const GuardScope&) = delete;
  GuardScope& operator=(const GuardScope&) = delete;

  /// Waits for the work, and says where a guard byte has changed; empty if none has.
  [[nodiscard]] std::string trespass() const;

 private:
  std::unique_ptr<internal::Guards> guards_;
  internal::Guards* outer_;
};

}  // namespace tensoryard
