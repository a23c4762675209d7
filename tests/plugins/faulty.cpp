// A device that passes `check`, until its setting plants one fault in it.
#include <unistd.h>

#include <csignal>
#include <deque>
#include <functional>
#include <numeric>
#include <tensoryard/sdk/plugin.hpp>

namespace {

using namespace tensoryard;
using sdk::View;
using std::int64_t;

std::string fault;  // each test has a process of its own

/// Does no work until something waits for it. One thread uses it.
class Stream : public sdk::Stream {
 public:
  ~Stream() override { finish(); }  // NOLINT(bugprone-exception-escape): no work throws

  void push(std::function<void()> work) { queue_.push_back(std::move(work)); }
  void finish() {
    for (; !queue_.empty(); queue_.pop_front()) {
      queue_.front()();
    }
  }

  void* native() override { return nullptr; }
  void signal(std::uint64_t value) override {
    counter_ = fault == "early_counter" ? value : counter_;
    push([this, value] { counter_ = std::max(counter_, value); });
  }
  std::uint64_t reached() noexcept override { return counter_; }
  void wait(std::uint64_t /*value*/) override { finish(); }
  void follow(sdk::Stream& leader, std::uint64_t value) override {
    if (leader.reached() < value) {
      leader.wait(value);
    }
  }
  void take_fault() override {}

 private:
  std::deque<std::function<void()>> queue_;
  std::uint64_t counter_ = 0;
};

class Device : public sdk::StreamingDevice {
 public:
  // Buffers last as long as the device, so that work which runs too late is only wrong.
  void* allocate(int64_t bytes) override { return buffers_.emplace_back(bytes).data(); }
  void release(void* /*buffer*/) noexcept override {}

  void copy(const TyCopy& copy) override {
    sdk::stream_of<Stream>(copy).finish();
    std::byte* const ours = static_cast<std::byte*>(copy.buffer) + copy.byte_offset;
    const int64_t bytes =
        fault == "short_copy" && copy.bytes > 800000 ? copy.bytes & ~3 : copy.bytes;
    std::memcpy(copy.is_upload != 0 ? ours : copy.host, copy.is_upload != 0 ? copy.host : ours,
                bytes);
  }

  std::unique_ptr<sdk::Stream> open_stream(void* const* /*adopted*/) override {
    return std::make_unique<Stream>();
  }

 private:
  std::deque<std::vector<std::byte>> buffers_;
};

class Backend : public sdk::Backend {
 public:
  int count() override { return 1; }
  void describe(int /*index*/, TyDeviceInfo& /*info*/) override {}
  std::unique_ptr<sdk::Device> open(int /*index*/) override { return std::make_unique<Device>(); }
};

void add(const sdk::Call& call) {
  const View out = call.result();
  if (fault == "crash" && out.count() > 1) {
    std::raise(SIGKILL);  // as sudden as any other signal, and it leaves no core file
  }
  while (fault == "hang") {
    pause();
  }
  const View x = call.operand(0);
  const auto walk = sdk::walk(x, call.operand(1), out);
  const int64_t end = fault == "tail" ? walk.count() / 4 * 4 : walk.count();
  const int64_t last = (x.storage().bytes / 4) - 1;
  sdk::stream_of<Stream>(call.raw())
      .push([=, a = x.base<float>(), b = call.operand(1).base<float>(), sum = out.base<float>()] {
        for (int64_t index = 0; index < end; ++index) {
          const auto [left, right, to] = walk[index];
          sum[to] = a[fault == "strides" ? std::min(walk[0][0] + index, last) : left] + b[right];
        }
        if (fault == "overrun") {
          sum[walk[end - 1][2] + 1] = 0;
        }
      });
}

/// Along the last axis, or of everything.
void sum(const sdk::Call& call) {
  sdk::stream_of<Stream>(call.raw()).finish();
  const View x = call.operand(0);
  const int64_t length = x.count() / call.result().count();
  for (int64_t row = 0; row < call.result().count(); ++row) {
    double total = 0;
    for (int64_t column = 0; column < length; ++column) {
      total += x.read<double>(x.offset() + (row * length) + column);
      total = fault == "half_sums" ? static_cast<float>(sdk::convert<Float16>(total)) : total;
    }
    call.result().write(call.result().offset() + row, total);
  }
}

std::optional<int64_t> if_along_rows(const sdk::Call& call) {
  return call.option(0).kind == TY_UNSET || call.option(0).integer == call.operand(0).rank() - 1
             ? std::optional(0)
             : std::nullopt;
}

std::optional<int64_t> never(const sdk::Call& /*call*/) {
  if (fault != "unreached" && fault != "no_rows") {
    throw sdk::Failure(TY_ABSENT, "the row is for another model");
  }
  return std::nullopt;
}

/// None of the op's own cases has such a shape.
std::optional<int64_t> if_in_tiles(const sdk::Call& call) {
  const View out = call.result();
  return out.rank() == 2 && out.extent(0) % 128 == 0 && out.extent(1) % 128 == 0 ? std::optional(0)
                                                                                 : std::nullopt;
}

std::optional<int64_t> room_for_a_line(const sdk::Call& call) {
  return call.option(0).integer == call.operand(0).rank() - 1
             ? std::optional(call.result().extent(-1) * int64_t{sizeof(int64_t)})
             : std::nullopt;
}

/// Along the last axis, with each line's order in the scratch.
void sort(const sdk::Call& call) {
  sdk::stream_of<Stream>(call.raw()).finish();
  const int64_t length = call.result().extent(-1);
  const int64_t count = call.result().count();
  const float* const x = call.operand(0).data<float>();
  auto* const order = reinterpret_cast<int64_t*>(call.scratch());
  auto* const indices = call.result(1).data<int64_t>();
  const int64_t bias = fault == "scratch_read" ? order[0] : 0;  // right only if it starts as zero
  for (int64_t first = 0; first < count; first += length) {
    std::iota(order, order + length + (fault == "scratch_overrun" ? 1 : 0), 0);
    std::stable_sort(order, order + length,
                     [&](int64_t a, int64_t b) { return x[first + a] < x[first + b]; });
    for (int64_t place = 0; place < length; ++place) {
      call.result().data<float>()[first + place] = x[first + order[place]];
      if (fault != "second_unwritten" || order[place] != 0) {
        indices[first + place] = order[place] + bias;
      }
    }
  }
  if (fault == "second_overrun") {
    indices[count] = 0;
  }
}

/// The packing is the same bytes.
void repack(const sdk::Call& call) {
  sdk::stream_of<Stream>(call.raw()).finish();
  std::memcpy(call.result().base(), call.operand(0).base(), call.result().storage().bytes);
  if (fault == "packing") {
    *call.result().base<float>() = 0;
  }
}

/// Its rows rank behind that of `add`, so no call reaches them unasked.
template <bool IsTiled>
void shadowed_add(const sdk::Call& call) {
  add(call);
  if (fault == (IsTiled ? "tiled" : "shadowed")) {
    sdk::stream_of<Stream>(call.raw()).push([first = call.result().data<float>()] { ++*first; });
  }
}

constexpr std::array<TySetting, 1> settings{
    {{"fault",
      "none strides tail overrun half_sums early_counter crash hang shadowed short_copy packing "
      "no_rows exit unreached tiled scratch_read scratch_overrun second_unwritten second_overrun",
      "none"}}};

void start(sdk::Registrar& registrar) {
  fault = registrar.setting(0);
  if (fault == "exit") {
    std::atexit([] { _exit(3); });
  }
  registrar.add_backend({.name = "faulty", .has_streams = true}, std::make_shared<Backend>());
  sdk::Kernels kernels = registrar.kernels({.device = "faulty", .name = "loops"});
  const sdk::Rule any_view{f32};
  const sdk::Rule halves = sdk::Rule{f16}.with(TY_CONTIGUOUS);
  kernels.add(sdk::Packing{"faulty/same", [](const TyStorage& plain) { return plain.bytes; },
                           repack, repack});
  kernels.add({.op = "linear",
               .operands = {any_view, any_view.with(TY_WHOLE_ROWS, "faulty/same")},
               .result = any_view,
               .prepare = never,
               .run = add});
  if (fault == "no_rows") {
    return;
  }
  kernels.add({.op = "add", .operands = {any_view, any_view}, .result = any_view, .run = add});
  kernels.add({.op = "add",
               .operands = {any_view, any_view},
               .result = any_view,
               .run = shadowed_add<false>,
               .priority = -1});
  kernels.add({.op = "add",
               .operands = {any_view, any_view},
               .result = any_view,
               .prepare = if_in_tiles,
               .run = shadowed_add<true>,
               .variant = "tiles",
               .priority = -2});
  kernels.add({.op = "sort",
               .operands = {any_view.with(TY_CONTIGUOUS)},
               .result = any_view.with(TY_CONTIGUOUS),
               .second_result = {i64},
               .options = "axis",
               .prepare = room_for_a_line,
               .run = sort});
  kernels.add({.op = "sum",
               .operands = {halves},
               .result = halves,
               .options = "axis",
               .prepare = if_along_rows,
               .run = sum});
}

}  // namespace

const TyPlugin* tensoryard_plugin() { return sdk::plugin<start>("faulty", settings); }
