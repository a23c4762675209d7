#include "tuned/reader.hpp"

#include <tensoryard/sdk/operands.hpp>

#include "ids.hpp"

namespace tensoryard::cpu {
namespace {

class Reader {
 public:
  Reader(View view, const ReadingTools& tools)
      : view_(view),
        convert_(tools.convert),
        decode_(tools.decoder(view.dtype())),
        packer_(view.is_packed() ? tools.packer(view.dtype()) : nullptr),
        unit_(packer_ != nullptr ? packer_->block_length : info(view.dtype()).block_length) {}

  /// Reads `count` elements, `step` apart from the storage's element `first` on.
  void read(int64_t first, int64_t step, int64_t count, const Run& to) const {
    if (packer_ == nullptr && to.dtype == view_.dtype() && step == 1 && to.step == 1) {
      std::memmove(to.data, view_.at(first), count * info(to.dtype).block_bytes);
    } else if (packer_ == nullptr && decode_ == nullptr) {
      convert_({view_.at(first), view_.dtype(), step}, to, count);
    } else if (packer_ == nullptr && step == 1 && first % unit_ == 0 && count % unit_ == 0 &&
               to.step == 1 && is_vector_float(to.dtype)) {
      decode_(view_.at(first), count, {to.data, to.dtype});
    } else {
      for (int64_t done = 0; done < count;) {
        done += read_window(first + (done * step), step, count - done, to.after(done));
      }
    }
  }

  /// Fetches the first lines of a later read, which the CPU's own prefetcher cannot foresee.
  void expect(int64_t first, int64_t lines) const {
    const std::byte* const start = view_.at(first);
    for (int64_t line = 0; packer_ == nullptr && line < lines; ++line) {
      __builtin_prefetch(start + (64 * line));
    }
  }

 private:
  static constexpr int64_t widest_window = 1024;

  /// Decodes the blocks at the start of a run, within one row, and takes from them what it can.
  [[nodiscard]] int64_t read_window(int64_t first, int64_t step, int64_t count,
                                    const Run& to) const {
    const int64_t columns = view_.storage().columns;
    const int64_t lead = first % columns % unit_;
    const int64_t start = first - lead;
    const int64_t wanted = step > 0 && step < unit_ ? lead + ((count - 1) * step) + 1 : 1;
    const int64_t length =
        std::min({sdk::round_up(wanted, unit_), widest_window, columns - (start % columns)});

    alignas(64) std::array<std::byte, widest_window * sizeof(float)> extracted;
    alignas(64) std::array<float, widest_window> decoded;
    Run window{extracted.data(), view_.dtype()};
    if (packer_ != nullptr) {
      extract(*packer_, view_, start, length, extracted.data());
    } else {
      window.data = view_.at(start);
    }
    if (decode_ != nullptr) {
      decode_(window.data, length, {run_of(decoded.data()).data, f32});
      window = run_of(decoded.data());
    }
    const int64_t within =
        step == 0 ? count
                  : std::min(count, ((step > 0 ? length - 1 - lead : lead) / std::abs(step)) + 1);
    convert_({window.after(lead).data, window.dtype, step}, to, within);
    return within;
  }

  View view_;
  Convert convert_;
  Decode decode_;
  const Engine* packer_;
  int64_t unit_;  // the elements that must be decoded together
};

/// The axis along which a view's elements lie closest; the last if several do.
int closest_axis(View view) {
  int closest = view.rank() - 1;
  const auto distance = [&](int axis) {
    return view.extent(axis) == 1 || view.stride(axis) == 0 ? INT64_MAX
                                                            : std::abs(view.stride(axis));
  };
  for (int axis = view.rank() - 2; axis >= 0; --axis) {
    closest = distance(axis) < distance(closest) ? axis : closest;
  }
  return closest;
}

/// For blocks that run along another axis than the target: works in tiles that stay in the cache.
void decode_in_tiles(const Call& call, const Reader& reader, View from, View to) {
  constexpr int64_t across = 32;
  const int64_t along = is_quantized(from.dtype()) ? 256 : 32;
  const auto matrices = sdk::walk(from.without_last(2), to);
  const int64_t bands = sdk::ceil_div(from.extent(-2), across);
  const int64_t grain = sdk::ceil_div(elements_per_task, across * from.extent(-1));
  call.parallel_ranges(
      matrices.count() * bands, grain, [&](int64_t first, int64_t end, int /*worker*/) {
        for (int64_t band = first; band < end; ++band) {
          const auto at = matrices[band / bands];
          const int64_t top = band % bands * across;
          for (int64_t left = 0; left < from.extent(-1); left += along) {
            for (int64_t row = top; row < std::min(top + across, from.extent(-2)); ++row) {
              reader.read(at[0] + (row * from.stride(-2)) + (left * from.stride(-1)),
                          from.stride(-1), std::min(along, from.extent(-1) - left),
                          {to.at(at[1] + (row * to.stride(-2)) + (left * to.stride(-1))),
                           to.dtype(), to.stride(-1)});
            }
          }
        }
      });
}

}  // namespace

void copy_view(const Call& call, View from, View to, const ReadingTools& tools) {
  const Reader reader(from, tools);
  const int source_axis = closest_axis(from);
  const int target_axis = closest_axis(to);
  const bool has_blocks = is_quantized(from.dtype()) || from.is_packed();
  if (has_blocks && source_axis != target_axis && from.stride(target_axis) != 0 &&
      from.count() > 0) {
    const auto arranged = [&](View view) {
      return View(view.with_last(target_axis))
          .with_last(source_axis - (source_axis > target_axis ? 1 : 0));
    };
    decode_in_tiles(call, reader, arranged(from), arranged(to));
    return;
  }
  const auto walk = sdk::walk(from.with_last(target_axis), to.with_last(target_axis));
  if (const auto sheets = has_blocks ? std::nullopt : Sheets<2>::of(walk)) {
    call.parallel_ranges(
        sheets->count(), sheets->holding(elements_per_task),
        [&](int64_t first, int64_t end, int /*worker*/) {
          sheets->each(first, end, [&](const auto& at, int64_t rows, int64_t columns) {
            tools.convert_sheet(sheets->in(from, 0, at), sheets->in(to, 1, at), rows, columns);
          });
        });
    return;
  }
  call.parallel_ranges(
      walk.count(), 2 * elements_per_task, [&](int64_t first, int64_t end, int /*worker*/) {
        walk.runs(first, end, [&](const auto& at, int64_t length) {
          reader.read(at[0], walk.steps()[0], length, {to.at(at[1]), to.dtype(), walk.steps()[1]});
        });
      });
}

void embedding(const Call& call, const ReadingTools& tools) {
  const View table = call.operand(0);
  const View ids = call.operand(1);
  const View out = call.result();
  check_ids(ids, table.extent(0));
  const Reader reader(table, tools);
  const auto walk = sdk::walk(ids, out);
  const int64_t width = table.extent(1);
  const int64_t lines = std::min<int64_t>(8, byte_size(table.dtype(), width) / 64);
  call.parallel_ranges(walk.count(), sdk::ceil_div(elements_per_task, width),
                       [&](int64_t first, int64_t end, int /*worker*/) {
                         walk.runs(first, end, [&](const auto& at, int64_t length) {
                           std::array<int64_t, 64> rows;
                           const auto start_of = [&](int64_t index) {
                             return table.offset() + (rows[index] * table.stride(0));
                           };
                           for (int64_t done = 0; done < length; done += std::ssize(rows)) {
                             const int64_t count = std::min(std::ssize(rows), length - done);
                             tools.convert(
                                 Run{ids.at(at[0]), ids.dtype(), walk.steps()[0]}.after(done),
                                 {reinterpret_cast<std::byte*>(rows.data()), i64}, count);
                             for (int64_t index = 0; index < count; ++index) {
                               if (index + 1 < count) {
                                 reader.expect(start_of(index + 1), lines);
                               }
                               reader.read(start_of(index), table.stride(1), width,
                                           {out.at(at[1] + ((done + index) * walk.steps()[1])),
                                            out.dtype(), out.stride(-1)});
                             }
                           }
                         });
                       });
}

void concat(const Call& call, const ReadingTools& tools) {
  sdk::each_part(call, [&](View part, View place) { copy_view(call, part, place, tools); });
}

void fill(const Call& call, const ReadingTools& tools) {
  TyValue value = call.option(0);
  const bool is_whole = value.kind == TY_INTEGER;
  const TyStorage storage{.buffer = is_whole ? static_cast<void*>(&value.integer) : &value.real,
                          .dtype = is_whole ? TY_I64 : TY_F64};
  TyTensor repeated = call.result().raw();
  repeated.storage = &storage;
  repeated.offset = 0;
  std::ranges::fill(repeated.strides, 0);
  copy_view(call, repeated, call.result(), tools);
}

}  // namespace tensoryard::cpu
