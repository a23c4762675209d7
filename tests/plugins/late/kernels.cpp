// Few and picky kernels, so that most calls need routing steps.
#include <numeric>
#include <span>
#include <tensoryard/sdk/sorting.hpp>

#include "queue.hpp"

namespace late {
namespace {

using namespace tensoryard;
using sdk::View;

/// A call's tensors, kept for later and with addresses for handles. The results come last.
class Kept {
 public:
  explicit Kept(const sdk::Call& call)
      : value(call.raw().option_count > 0 ? call.option(0) : TyValue{}) {
    const int operands = call.operand_count();
    for (int index = 0; index < operands + call.raw().result_count; ++index) {
      if (const View view =
              index < operands ? call.operand(index) : call.result(index - operands)) {
        storages_.push_back(view.storage());
        storages_.back().buffer = flipped(view.storage().buffer);
        tensors_.push_back(view.raw());
        tensors_.back().storage = &storages_.back();
      }
    }
  }

  View operator[](std::size_t index) const { return tensors_[index]; }

  TyValue value;

 private:
  std::deque<TyStorage> storages_;
  std::deque<TyTensor> tensors_;
};

template <void (*Kernel)(const Kept&)>
void queued(const sdk::Call& call) {
  submit(call.raw(), [kept = std::make_shared<Kept>(call)] { Kernel(*kept); });
}

float* floats(View view) { return view.base<float>() + view.offset(); }

template <class Operation>
void binary(const Kept& call) {
  for (std::int64_t index = 0; index < call[2].count(); ++index) {
    floats(call[2])[index] = Operation()(floats(call[0])[index], floats(call[1])[index]);
  }
}

void cast(const Kept& call) {
  const auto walk = sdk::walk(call[0], call[1]);
  for (std::int64_t index = 0; index < walk.count(); ++index) {
    call[1].write(walk[index][1], call[0].read<double>(walk[index][0]));
  }
}

void fill(const Kept& call) {
  std::fill_n(floats(call[0]), call[0].count(), static_cast<float>(call.value.real));
}

void dequantize(const Kept& call) {
  formats::visit_format(call[0].dtype(), [&]<class Block>() {
    constexpr formats::Format format = Block::format;
    const Block* const blocks = call[0].base<Block>() + (call[0].offset() / format.length);
    for (std::int64_t group = 0; group < call[0].count() / format.group; ++group) {
      std::ranges::copy(formats::decode(blocks[group / format.groups()],
                                        static_cast<int>(group % format.groups())),
                        floats(call[1]) + (group * format.group));
    }
  });
}

void embedding(const Kept& call) {
  const View table = call[0];
  const std::int64_t row_bytes = byte_size(table.dtype(), table.extent(1));
  std::byte* const rows = call[2].at(call[2].offset());
  std::fill_n(rows, row_bytes * call[1].count(), std::byte{0});
  for (std::int64_t position = 0; position < call[1].count(); ++position) {
    const auto id = call[1].read<std::int64_t>(call[1].offset() + position);
    if (id < 0 || id >= table.extent(0)) {
      throw sdk::bad_id(position, id, table.extent(0));
    }
    std::copy_n(table.at(table.offset() + (id * table.stride(0))), row_bytes,
                rows + (position * row_bytes));
  }
}

/// Upwards, along the last axis.
void sort(const Kept& call) {
  const std::int64_t length = call[0].rank() > 0 ? call[0].extent(-1) : 1;
  for (std::int64_t first = 0; first < call[0].count(); first += length) {
    const float* const line = floats(call[0]) + first;
    const std::span indices(call[2].base<std::int64_t>() + call[2].offset() + first, length);
    std::ranges::iota(indices, 0);
    std::ranges::stable_sort(indices, {}, [&](std::int64_t at) { return sdk::key_of(line[at]); });
    std::ranges::transform(indices, floats(call[1]) + first,
                           [&](std::int64_t at) { return line[at]; });
  }
}

/// The packing is the floats in reverse order.
void reverse(const Kept& call) {
  std::reverse_copy(floats(call[0]), floats(call[0]) + call[0].count(), floats(call[1]));
}

void linear(const Kept& call) {
  const std::int64_t columns = call[1].extent(0);
  const std::int64_t depth = call[1].extent(1);
  const float* const last = floats(call[1]) + call[1].count() - 1;
  for (std::int64_t index = 0; index < call[2].count(); ++index) {
    double sum = 0;
    for (std::int64_t k = 0; k < depth; ++k) {
      sum +=
          floats(call[0])[(index / columns * depth) + k] * *(last - (index % columns * depth) - k);
    }
    floats(call[2])[index] = static_cast<float>(sum);
  }
}

}  // namespace

void add_kernels(sdk::Kernels& kernels, bool is_faulty) {
  const sdk::Rule plain = sdk::Rule{f32}.with(TY_CONTIGUOUS);
  const sdk::Rule castable = (sdk::any_float | sdk::Rule{i32, i64}).with(TY_CONTIGUOUS);
  kernels.add({.op = "add",
               .operands = std::vector(2, is_faulty ? sdk::Rule{f32} : plain),
               .result = plain,
               .run = queued<binary<std::plus<>>>});
  kernels.add({.op = "mul",
               .operands = {plain, plain},
               .result = plain,
               .flags = TY_IN_PLACE,
               .run = queued<binary<std::multiplies<>>>});
  kernels.add(
      {.op = "copy", .operands = {sdk::any_dense}, .result = sdk::any_dense, .run = queued<cast>});
  kernels.add({.op = "cast", .operands = {castable}, .result = castable, .run = queued<cast>});
  kernels.add({.op = "fill", .result = plain, .options = "value", .run = queued<fill>});
  kernels.add({.op = "dequantize",
               .operands = {sdk::any_quantized.with(TY_CONTIGUOUS)},
               .result = plain,
               .run = queued<dequantize>});
  kernels.add(
      {.op = "embedding",
       .operands = {sdk::Rule{u8, f32}.with(TY_UNIT_STRIDE), sdk::Rule{i64}.with(TY_CONTIGUOUS)},
       .result = sdk::Rule{u8, f32}.with(TY_CONTIGUOUS),
       .flags = TY_ONE_DTYPE,
       .run = queued<embedding>});
  kernels.add({.op = "sort",
               .operands = {plain},
               .result = plain,
               .second_result = {i64},
               .run = queued<sort>});
  kernels.add(sdk::Packing{"late/reversed", [](const TyStorage& storage) { return storage.bytes; },
                           queued<reverse>, queued<reverse>});
  kernels.add({.op = "linear",
               .operands = {plain, plain.with(TY_WHOLE_STORAGE, "late/reversed")},
               .result = plain,
               .run = queued<linear>});
}

}  // namespace late
