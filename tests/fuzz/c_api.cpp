// The input is a program for the C API: it makes tensors of any bytes, takes views, and calls ops
// with any options. A call that works must work on fresh copies with the reference kernels too, and
// give the same values if the op is exact.
#include <fmt/format.h>
#include <tensoryard/tensoryard.h>

#include <deque>
#include <random>

#include "arguments.hpp"
#include "choices.hpp"

namespace tensoryard::fuzz {
namespace {

using Handle = std::shared_ptr<TyTensorRef>;

bool succeeds(TyCode code) {
  if (code != TY_SUCCESS) {
    expect_plain(ty_last_error());
    expect(code != TY_ERROR_BACKEND, ty_last_error());  // as a stray exception would be
  }
  return code == TY_SUCCESS;
}

void must(TyCode code) { expect(code == TY_SUCCESS, ty_last_error()); }

struct Host {
  explicit Host(std::string_view kernels) {
    const std::string config = fmt::format(
        "threads = 1\nlog = 'off'\ndisable = ['cuda', 'vulkan']\nbackend.cpu.kernels = '{}'",
        kernels);
    const TyRuntimeOptions options{.config_text = config.c_str()};
    must(ty_runtime_new(&options, &runtime));
    must(ty_device_get(runtime, "cpu", &device));
  }

  TyRuntime* runtime = nullptr;
  TyDevice* device = nullptr;
};

const Host& subject() {
  static const Host host("tuned");
  return host;
}

const Host& oracle() {
  static const Host host("reference");
  return host;
}

/// Null if it is refused.
Handle made(auto function, auto... arguments) {
  TyTensorRef* tensor = nullptr;
  expect(succeeds(function(arguments..., &tensor)) == (tensor != nullptr), "a stray result");
  return {tensor, ty_tensor_free};
}

TyTensorInfo info_of(const TyTensorRef* tensor) {
  TyTensorInfo info{};
  must(ty_tensor_info(tensor, &info));
  return info;
}

Shape shape_of(const TyTensorRef* tensor) {
  const TyShape shape = info_of(tensor).shape;
  return std::span<const std::int64_t>(shape.values, shape.rank);
}

std::int64_t count_of(const Shape& shape) {
  return std::ranges::count(shape, 0) > 0
             ? 0
             : std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{});
}

std::vector<double> values_of(const Handle& tensor) {
  std::vector<double> values(count_of(shape_of(tensor.get())));
  must(ty_read(tensor.get(), "f64", values.data(), values.size() * sizeof(double)));
  return values;
}

void expect_same(const Handle& got, const Handle& wanted, bool is_exact, const std::string& what) {
  expect(got && wanted && shape_of(got.get()) == shape_of(wanted.get()), what);
  const std::vector<double> ours = values_of(got);
  const std::vector<double> theirs = values_of(wanted);
  const auto [bad, good] = std::ranges::mismatch(
      ours, theirs, [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); });
  if (is_exact && bad != ours.end()) {
    expect(false,
           fmt::format("{}: element {} is {}, not {}", what, bad - ours.begin(), *bad, *good));
  }
}

struct Call {
  /// None if it is refused.
  [[nodiscard]] std::vector<Handle> run() const {
    std::array<TyTensorRef*, 2> results{};
    std::vector<Handle> owned;
    if (succeeds(ty_call(std::string(op->name).c_str(), arguments.data(),
                         static_cast<int>(arguments.size()), results.data(), op->result_count))) {
      for (int index = 0; index < op->result_count; ++index) {
        owned.emplace_back(results[index], ty_tensor_free);
      }
    }
    return owned;
  }

  /// Empty if it is refused.
  [[nodiscard]] std::string route() const {
    char* text = nullptr;
    succeeds(ty_explain(std::string(op->name).c_str(), arguments.data(),
                        static_cast<int>(arguments.size()), &text));
    const std::unique_ptr<char, void (*)(char*)> owned(text, ty_text_free);
    return text != nullptr ? text : "";
  }

  const OpInfo* op;
  std::vector<TyArgument> arguments;
};

class Program {
 public:
  explicit Program(std::string_view input) : choices_(input) {}

  void run() {
    for (int steps = 0; steps < 24 && choices_.has_more(); ++steps) {
      switch (choices_.below(8)) {
        case 0: keep(fresh(choices_.shape(), any_dtype())); break;
        case 1:
        case 2: keep(view_of(any_tensor())); break;
        case 3: pass_on(any_tensor()); break;
        case 4: try_call(any_call()); break;
        default: try_call(likely_call());
      }
    }
  }

 private:
  const TyTensorRef* keep(const Handle& tensor) {
    return tensor ? tensors_.emplace_back(tensor).get() : nullptr;
  }
  const char* keep(std::string_view text) { return texts_.emplace_back(text).c_str(); }
  const TyShape* keep(const Shape& shape) {
    TyShape& kept = shapes_.emplace_back(TyShape{shape.rank()});
    std::ranges::copy(shape, kept.values);
    return &kept;
  }

  Handle any_tensor() {
    return tensors_.empty() ? nullptr : tensors_.rbegin()[choices_.below(tensors_.size())];
  }

  Dtype any_dtype() {
    static const std::vector<Dtype> all = all_dtypes();
    return choices_.one_in(2) ? choices_.among(all) : choices_.among(std::array{f32, bf16, i64});
  }

  /// Of any bytes, or of few set bits, which make ids that are in range and finite floats.
  Handle fresh(const Shape& shape, Dtype dtype) {
    const bool is_real =
        is_small(shape) && std::ranges::all_of(shape, [](auto n) { return n >= 0; });
    std::vector<std::uint8_t> bytes(is_real ? byte_size(dtype, count_of(shape)) : 0);
    std::minstd_rand generator(1 + choices_.below(256));
    const int mask = choices_.among(std::array{1, 0x3f, 0xff, 0});
    const std::size_t step = mask == 1 ? info(dtype).block_bytes : 1;
    for (std::size_t index = 0; index < bytes.size(); index += step) {
      bytes[index] = (generator() >> 8) & mask;
    }
    return made(ty_from_bytes, bytes.data(), bytes.size(), keep(shape), keep(name(dtype)),
                subject().device);
  }

  Handle view_of(const Handle& source) {
    const TyTensorRef* const tensor = source.get();
    const bool may_copy = !source || is_small(shape_of(tensor));
    const auto axis = static_cast<std::int32_t>(choices_.integer());
    const Shape numbers = choices_.shape(3);
    const Shape shape = choices_.shape();
    switch (choices_.below(may_copy ? 7 : 5)) {
      case 0: return made(ty_slice, tensor, axis, numbers[0], numbers[1], numbers[2]);
      case 1: return made(ty_select, tensor, axis, numbers[0]);
      case 2: return made(ty_permute, tensor, keep(shape));
      case 3: return made(ty_broadcast_to, tensor, keep(shape));
      case 4:
        return made(ty_as_strided, tensor, keep(shape), keep(choices_.shape(shape.rank())),
                    numbers[0]);
      case 5: return made(ty_reshape, tensor, keep(shape));
      default: return made(ty_pack, tensor);
    }
  }

  /// Through DLPack, a file or the packed layout, none of which may change a value.
  void pass_on(const Handle& tensor) {
    if (!tensor || !is_small(shape_of(tensor.get()))) {
      return;
    }
    Handle back;
    TyExchange exchange{};
    const char* const path = choices_.one_in(2) ? "saved.gguf" : "saved.safetensors";
    const char* const label = "t";
    TyTensorRef* const saved = tensor.get();
    const int way = choices_.below(3);
    if (way == 0 && succeeds(ty_export(saved, choices_.below(2), &exchange))) {
      back = made(ty_import, subject().runtime, &exchange);
    } else if (way == 1 && succeeds(ty_save(path, &label, &saved, 1))) {
      TyFile* file = nullptr;
      must(ty_file_open(subject().runtime, path, &file));
      back = made(ty_file_tensor, file, label);
      ty_file_free(file);
    } else if (back = made(ty_pack, saved); !back) {
      return;
    }
    expect_same(back, tensor, true, "a round trip");
    keep(back);
  }

  TyArgument any_argument(const char* name, int kind, const OptionInfo* option = nullptr) {
    const bool has_choices = option != nullptr && !option->choices.empty();
    TyArgument argument{.name = name, .kind = kind, .device = subject().device};
    switch (kind) {
      case TY_ARG_TENSOR: argument.tensor = any_tensor().get(); break;
      case TY_ARG_REAL: argument.real = choices_.real(); break;
      case TY_ARG_SHAPE: argument.shape = keep(choices_.shape()); break;
      case TY_ARG_TEXT:
        argument.text =
            keep(has_choices ? choices_.among(option->choices) : info(any_dtype()).name);
        break;
      default: argument.integer = choices_.integer();
    }
    return argument;
  }

  /// Sets some of the options anew.
  Call with_options(Call call) {
    constexpr std::array kinds{TY_ARG_INTEGER, TY_ARG_REAL, TY_ARG_FLAG, TY_ARG_TEXT, TY_ARG_SHAPE};
    const auto set = [&](std::string_view name, int kind, const OptionInfo* option) {
      std::erase_if(call.arguments, [&](const TyArgument& given) {
        return given.name != nullptr && given.name == name;
      });
      call.arguments.push_back(
          any_argument(keep(name), choices_.one_in(32) ? choices_.below(8) : kind, option));
    };
    for (const OptionInfo& option : call.op->options) {
      if (choices_.one_in(3)) {
        set(option.name, kinds[static_cast<int>(option.kind)], &option);
      }
    }
    for (const auto& [name, kind] : {std::pair{"dtype", TY_ARG_TEXT}, {"out", TY_ARG_TENSOR}}) {
      if (choices_.one_in(5)) {
        set(name, kind, nullptr);
      }
    }
    call.arguments.push_back(any_argument("device", TY_ARG_DEVICE));
    return call;
  }

  Call any_call() {
    Call call{choices_.among(ops())};
    for (int left = choices_.below(call.op->operands.size() + 2); left > 0; --left) {
      call.arguments.push_back(
          any_argument(nullptr, choices_.one_in(4) ? choices_.below(4) : TY_ARG_TENSOR));
    }
    return with_options(call);
  }

  /// One of the op's own cases, in which equal extents become other equal extents.
  Call likely_call() {
    Call call{choices_.among(ops())};
    std::map<std::int64_t, std::int64_t> extents;
    for (const std::string& word : cli::split(choices_.among(call.op->cases), ' ')) {
      const auto [name, text] = cli::split_name(word);
      const OperandInfo* const operand = cli::operand_info(*call.op, name, call.arguments.size());
      TyArgument argument{.name = name.empty() ? nullptr : keep(name)};
      if (std::optional<Shape> shape = cli::parse_shape(text)) {
        for (std::int64_t& extent : *shape) {
          if (!extents.contains(extent)) {
            extents[extent] = choices_.one_in(2) ? choices_.integer() : extent;
          }
          extent = extents[extent];
        }
        argument.kind = operand != nullptr ? TY_ARG_TENSOR : TY_ARG_SHAPE;
        argument.shape = keep(*shape);
        argument.tensor = operand != nullptr ? likely_tensor(operand->kind, *shape) : nullptr;
      } else if (const std::optional<Scalar> number = cli::parse_scalar(text)) {
        argument.kind = number->dtype() == f64 ? TY_ARG_REAL : TY_ARG_INTEGER;
        argument.integer = number->value().integer;
        argument.real = number->value().real;
      } else {
        argument.kind = TY_ARG_TEXT;
        argument.text = keep(text);
      }
      call.arguments.push_back(argument);
    }
    return with_options(call);
  }

  /// Dense, or any view of that shape: its strides may be zero or negative, and may overlap.
  const TyTensorRef* likely_tensor(OperandInfo::Kind kind, const Shape& shape) {
    constexpr std::array usual{f32, f32, i32, boolean};
    const Dtype dtype = choices_.one_in(3) ? any_dtype() : usual[static_cast<int>(kind)];
    if (choices_.one_in(3)) {
      const Handle storage = fresh({16, 256}, dtype);
      return keep(made(ty_as_strided, storage.get(), keep(shape),
                       keep(choices_.shape(shape.rank())), choices_.integer()));
    }
    const Handle dense = fresh(shape, dtype);
    return keep(choices_.one_in(8) ? made(ty_pack, dense.get()) : dense);
  }

  static bool is_small_call(const Call& call, const std::string& route) {
    const std::size_t open = route.find('[', route.find("->"));
    const auto result = cli::parse_shape(route.substr(open, route.find(']', open) - open + 1));
    return is_small(result.value()) && std::ranges::all_of(call.arguments, [](const auto& given) {
             return given.tensor == nullptr || is_small(shape_of(given.tensor));
           });
  }

  void try_call(const Call& call) {
    const std::string route = call.route();
    if (route.empty() || !is_small_call(call, route)) {
      return;
    }
    fmt::print("{}\n", route);  // for whoever runs a finding again
    std::ignore = std::fflush(stdout);
    Call copied = call;
    std::vector<Handle> copies;
    for (TyArgument& argument : copied.arguments) {
      argument.device = oracle().device;
      if (argument.tensor != nullptr) {
        argument.tensor = copies.emplace_back(made(ty_to, argument.tensor, oracle().device)).get();
        expect(argument.tensor != nullptr, ty_last_error());
      }
    }
    const std::vector<Handle> results = choices_.one_in(6) ? replayed(call) : call.run();
    if (results.empty() && lacks_memory(ty_last_error())) {
      return;
    }
    const std::vector<Handle> wanted = copied.run();
    if (wanted.empty() && lacks_memory(ty_last_error())) {
      return;
    }
    expect(results.size() == wanted.size(), fmt::format("{}: {}", route, ty_last_error()));
    for (std::size_t index = 0; index < results.size(); ++index) {
      expect_same(results[index], wanted[index], call.op->accuracy == Accuracy::exact, route);
      keep(results[index]);
    }
  }

  static std::vector<Handle> replayed(const Call& call) {
    std::vector<Handle> results;
    auto work = [&] { results = call.run(); };
    TyGraph* graph = nullptr;
    must(ty_capture(
        [](void* context) -> TyCode {
          (*static_cast<decltype(work)*>(context))();
          return TY_SUCCESS;
        },
        &work, &graph));
    if (!succeeds(ty_graph_replay(graph))) {
      results.clear();
    }
    ty_graph_free(graph);
    return results;
  }

  Choices choices_;
  std::vector<Handle> tensors_;
  std::deque<std::string> texts_;
  std::deque<TyShape> shapes_;
};

}  // namespace

std::vector<std::string> prepare() {
  std::vector<std::string> seeds;  // each of which starts with a likely call of one op
  std::mt19937 generator(1);
  for (std::size_t op = 0; op < ops().size(); ++op) {
    seeds.push_back({5, static_cast<char>(op)});
    std::string& scrambled = seeds.emplace_back(seeds.back());
    std::generate_n(std::back_inserter(scrambled), 100,
                    [&] { return static_cast<char>(generator()); });
  }
  return seeds;
}

void try_input(std::string_view input) { Program(input).run(); }

}  // namespace tensoryard::fuzz
