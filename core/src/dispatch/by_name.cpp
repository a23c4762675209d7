// Calling and explaining ops by name.
#include <boost/container/static_vector.hpp>
#include <unordered_map>

#include "dispatch/additions.hpp"
#include "dispatch/call.hpp"
#include "dispatch/context.hpp"

namespace tensoryard {
namespace internal {

const Ops& all_ops() {
  static const Ops ops = [] {
    Ops all;
    for (const auto list :
         {product_ops, modulation_ops, norm_ops, attention_ops, indexing_ops, movement_ops,
          import_ops, reduction_ops, ordering_ops, elementwise_ops}) {
      all.append_range(list());
    }
    return all;
  }();
  return ops;
}

const Op* op_named(std::string_view name) {
  // Names are short, and the standard hash would take a tenth of a small call by name.
  struct Hash {
    std::size_t operator()(std::string_view text) const noexcept {
      return text.empty() ? 0 : (text.size() << 16) + (text.front() << 8) + text.back();
    }
  };
  static const auto built_in = [] {
    std::unordered_map<std::string_view, const Op*, Hash> index;
    for (const Op* op : all_ops()) {
      index.emplace(op->info.name, op);
    }
    return index;
  }();
  if (const auto found = built_in.find(name); found != built_in.end()) {
    return found->second;
  }
  const Ops added = added_ops();
  const auto found = std::ranges::find(added, name, [](const Op* op) { return op->info.name; });
  return found != added.end() ? *found : nullptr;
}

namespace {

template <class Items>
std::vector<std::string_view> names_of(const Items& items, auto name_of) {
  std::vector<std::string_view> names(items.size());
  std::ranges::transform(items, names.begin(), name_of);
  return names;
}

const Op& known_op(std::string_view name) {
  if (const Op* const op = op_named(name)) {
    return *op;
  }
  fail(ErrorCode::argument, "there is no op '{}'; {}", name,
       suggestion(name, names_of(ops(), &OpInfo::name)));
}

/// Sorts a caller's arguments into an op's operands and options.
class Binding {
 public:
  Binding(const OpInfo& info, std::span<const Argument> arguments) : op_(known_op(info.name)) {
    const std::vector<OperandInfo>& wanted = op_.info.operands;
    const std::size_t positional = std::ranges::count(
        arguments, 0U, [](const Argument& argument) { return argument.name.size(); });
    if (positional > wanted.size() && (wanted.empty() || !wanted.back().repeats)) {
      fail(ErrorCode::argument, "{}: it takes {} operands, but {} were given", info.name,
           wanted.size(), positional);
    }
    for (const Argument& argument : arguments) {
      if (argument.name.empty()) {
        const OperandInfo& next = wanted[std::min(operands_.size(), wanted.size() - 1)];
        operands_.push_back(operand(next.name, argument.value));
      }
    }
    while (operands_.size() < wanted.size()) {
      operands_.emplace_back(Call::absent);
    }
    for (auto next = arguments.begin(); next != arguments.end(); ++next) {
      if (!next->name.empty()) {
        require_new(std::ranges::find(arguments.begin(), next, next->name, &Argument::name) == next,
                    next->name);
        bind(next->name, next->value, positional);
      }
    }
  }

  /// Makes the call, and hands it to `inspect` before it is dispatched.
  [[nodiscard]] std::array<Tensor, 2> run(auto inspect) const {
    Call call(op_, {operands_.data(), operands_.size()}, *out_, dtype_, device_);
    for (const auto& [option, value] : options_) {
      call.set(option, value);
    }
    call.asked_shape = shape_;
    Call::Second second;
    call.second = op_.info.result_count > 1 ? &second : nullptr;
    inspect(call);
    return {kernel_ != nullptr ? call.dispatch_to(*kernel_) : call.dispatch(),
            std::move(second.made)};
  }

 private:
  using Given = decltype(Argument::value);

  void require_new(bool is_new, std::string_view key) const {
    if (!is_new) {
      fail(ErrorCode::argument, "{}: {} is given twice", op_.info.name, key);
    }
  }

  void bind(std::string_view key, const Given& value, std::size_t positional) {
    const OpInfo& info = op_.info;
    if (const auto found = std::ranges::find(info.operands, key, &OperandInfo::name);
        found != info.operands.end()) {
      const std::size_t index = found - info.operands.begin();
      require_new(index >= positional, key);
      operands_[index] = operand(key, value);
    } else if (const auto option = std::ranges::find(info.options, key, &OptionInfo::name);
               option != info.options.end()) {
      if (option->kind == OptionInfo::Kind::shape) {
        shape_ = &as<Shape>(key, value, "a shape");
      } else {
        options_.emplace_back(option - info.options.begin(), option_value(*option, value));
      }
    } else if (key == "out") {
      out_ = &tensor(key, value);
    } else if (key == "device") {
      if (const auto* const device = as<const Device*>(key, value, "a device")) {
        device_ = *device;
      }
    } else if (key == "kernel") {
      kernel_ = &as<std::string_view>(key, value, "the name of a kernel");
    } else if (key == "dtype") {
      const auto* const text = std::get_if<std::string_view>(&value);
      dtype_ = text != nullptr ? dtype_named(*text) : as<Dtype>(key, value, "a dtype");
    } else {
      std::vector<std::string_view> known = names_of(info.operands, &OperandInfo::name);
      known.append_range(names_of(info.options, &OptionInfo::name));
      known.insert(known.end(), {"dtype", "device", "kernel", "out"});
      fail(ErrorCode::argument, "{}: it has no operand or option '{}'; {}", info.name, key,
           suggestion(key, known));
    }
  }

  template <class T>
  [[nodiscard]] const T& as(std::string_view key, const Given& value,
                            std::string_view wanted) const {
    if (!std::holds_alternative<T>(value)) {
      fail(ErrorCode::argument, "{}: {} must be {}", op_.info.name, key, wanted);
    }
    return std::get<T>(value);
  }

  [[nodiscard]] const Tensor& tensor(std::string_view key, const Given& value) const {
    const auto* const given = as<const Tensor*>(key, value, "a tensor");
    return given != nullptr ? *given : Call::absent;
  }

  [[nodiscard]] Operand operand(std::string_view key, const Given& value) const {
    const auto* const number = std::get_if<Scalar>(&value);
    return number != nullptr ? Operand(*number) : Operand(tensor(key, value));
  }

  [[nodiscard]] Scalar option_value(const OptionInfo& option, const Given& value) const {
    if (option.kind == OptionInfo::Kind::choice) {
      const auto* const text = std::get_if<std::string_view>(&value);
      if (text == nullptr) {
        fail(ErrorCode::argument, "{}: {} must be one of: {}", op_.info.name, option.name,
             fmt::format("{}", fmt::join(option.choices, ", ")));
      }
      return std::ranges::find(option.choices, *text) - option.choices.begin();
    }
    const auto& number = as<Scalar>(option.name, value, "a number");
    if (option.kind != OptionInfo::Kind::number && number.dtype() == f64) {
      fail(ErrorCode::argument, "{}: {} is {}; it must be a whole number", op_.info.name,
           option.name, number.value().real);
    }
    return number;
  }

  const Op& op_;
  boost::container::small_vector<Operand, 5> operands_;
  boost::container::static_vector<std::pair<int, Scalar>, most_options> options_;
  const Tensor* out_ = &Call::absent;
  std::optional<Dtype> dtype_;
  std::optional<Device> device_;
  const Shape* shape_ = nullptr;
  const std::string_view* kernel_ = nullptr;
};

std::vector<Argument> referring_to(const std::vector<Value>& operands, const Named& named) {
  std::vector<Argument> arguments;
  arguments.reserve(operands.size() + named.size());
  const auto add = [&](std::string_view name, const Value& value) {
    std::visit(
        [&]<class T>(const T& held) {
          if constexpr (std::is_same_v<T, Tensor> || std::is_same_v<T, Device>) {
            arguments.push_back({name, &held});
          } else {
            arguments.push_back({name, held});
          }
        },
        value);
  };
  for (const Value& operand : operands) {
    add({}, operand);
  }
  for (const auto& [name, value] : named) {
    add(name, value);
  }
  return arguments;
}

}  // namespace
}  // namespace internal

using namespace internal;

Dtype dtype_named(std::string_view text) {
  if (const std::optional<Dtype> dtype = find_known_dtype(text)) {
    return *dtype;
  }
  fail(ErrorCode::dtype, "there is no dtype '{}'; {}", text,
       suggestion(text, names_of(known_dtypes(), [](Dtype dtype) { return name(dtype); })));
}

std::vector<const OpInfo*> ops() {
  std::vector<const OpInfo*> infos;
  for (const Ops& list : {all_ops(), added_ops()}) {
    std::ranges::transform(list, std::back_inserter(infos), [](const Op* op) { return &op->info; });
  }
  return infos;
}

const OpInfo& find_op(std::string_view name) { return known_op(name).info; }

std::array<Tensor, 2> call(const OpInfo& op, std::span<const Argument> arguments) {
  return minding_heap([&] { return Binding(op, arguments).run([](const Call&) {}); });
}

std::vector<Tensor> call(std::string_view op, const std::vector<Value>& operands,
                         const Named& named) {
  return minding_heap([&] {
    const OpInfo& info = find_op(op);
    const std::array results = call(info, referring_to(operands, named));
    return std::vector<Tensor>(results.begin(), results.begin() + info.result_count);
  });
}

Explanation explain(std::string_view op, const std::vector<Value>& operands, const Named& named) {
  return minding_heap([&] { return explain(find_op(op), referring_to(operands, named)); });
}

Explanation explain(const OpInfo& op, std::span<const Argument> arguments) try {
  Explanation explanation{};
  const ContextScope scope({.is_rehearsal = true, .actions = &explanation.actions});
  const Tensor result =
      Binding(op, arguments).run([&](const Call& call) { explanation.call = call.describe(); })[0];
  explanation.dtype = result.dtype();
  explanation.shape = result.shape();
  return explanation;
} catch (const std::bad_alloc&) {
  refuse_no_heap();
}

bool Explanation::takes(Step step) const {
  return std::ranges::contains(actions, step, &Action::step);
}

bool Explanation::is_native() const { return actions.size() <= 1; }

std::string to_string(const Explanation& explanation) {
  std::string text =
      fmt::format("{} -> {}{}", explanation.call, explanation.dtype, explanation.shape);
  for (const Action& action : explanation.actions) {
    text += fmt::format("\n{:{}}", "", 2 * (action.depth + 1));
    text += action.step ? fmt::format("step {}, for {}", name(*action.step), action.subject)
                        : fmt::format("run {} on {}, with {}", action.subject, action.device,
                                      action.kernel);
  }
  return text;
}

}  // namespace tensoryard
