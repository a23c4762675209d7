#include "tuned/map.hpp"

#include <functional>

namespace tensoryard::cpu {
namespace {

using Walk = sdk::Walk<4>;  // of the result, and then the operands

/// A second thread is worth waking only for a whole task.
int64_t task_elements(const Walk& walk) {
  return elements_per_task * (walk.count() < 2 * elements_per_task ? 2 : 1);
}

void map_rows(const Call& call, const Mapping& mapping, const Walk& walk) {
  const bool may_stream = is_worth_streaming(walk.count(), mapping.result.dtype());
  call.parallel_ranges(
      walk.count(), task_elements(walk), [&](int64_t first, int64_t end, int /*worker*/) {
        Stage out;
        std::array<Stage, 3> in;
        out.open(mapping.result, walk.count() == 1 ? 1 : walk.steps()[0], mapping.written_as,
                 mapping.convert);
        bool is_unbounded = out.is_unbounded();
        for (int index = 0; index < 3; ++index) {
          in[index].open(mapping.operands[index], walk.steps()[index + 1], mapping.read_as[index],
                         mapping.convert);
          is_unbounded &= in[index].is_unbounded();
        }
        walk.runs(first, end, [&](const auto& at, int64_t length) {
          for (int64_t done = 0, count = 0; done < length; done += count) {
            count = is_unbounded ? length : std::min(Stage::capacity, length - done);
            const Inputs strips{in[0].read(at[1], done, count), in[1].read(at[2], done, count),
                                in[2].read(at[3], done, count)};
            out.write(at[0], done, count, may_stream,
                      [&](const Strip& target) { mapping.loop(strips, target, count); });
          }
        });
        if (may_stream) {
          finish_streaming();
        }
      });
}

/// One thread's work on sheets. Short rows are joined into one strip, and long ones are one each.
class SheetMapper {
 public:
  SheetMapper(const Mapping& mapping, const Sheets<4>& sheets)
      : mapping_(mapping), sheets_(sheets) {}

  void map(const Walk::Offsets& at, int64_t rows, int64_t columns) {
    const bool joins = sheets_.have_short_rows();
    const Sheet result = sheets_.in(mapping_.result, 0, at);
    const Sheet out = itself_or(buffers_[0], result, mapping_.written_as, columns, joins);
    std::array<Sheet, 3> in{};
    for (int index = 0; index < 3 && mapping_.operands[index]; ++index) {
      const Sheet given = sheets_.in(mapping_.operands[index], index + 1, at);
      in[index] = itself_or(buffers_[index + 1], given, mapping_.read_as[index], columns, joins);
      // What is broadcast is often the same as for the last sheet.
      if (const Held wanted{given.data, rows, columns};
          in[index].data != given.data && std::exchange(held_[index], wanted) != wanted) {
        mapping_.convert_sheet(given, in[index], rows, columns);
      }
    }
    for (int64_t row = 0; row < (joins ? 1 : rows); ++row) {
      const auto strip = [&](const Sheet& sheet, Dtype dtype) {
        return Strip{sheet.row(row).data, dtype};
      };
      const auto& [a, b, c] = mapping_.read_as;
      mapping_.loop({strip(in[0], a), strip(in[1], b), strip(in[2], c)}, strip(out, out.dtype),
                    joins ? rows * columns : columns);
    }
    if (out.data != result.data) {
      mapping_.convert_sheet(out, result, rows, columns);
    }
  }

 private:
  using Held = std::tuple<const std::byte*, int64_t, int64_t>;

  alignas(64) std::array<SheetBuffer, 4> buffers_;
  std::array<Held, 3> held_{};  // what each operand's buffer has
  const Mapping& mapping_;
  const Sheets<4>& sheets_;
};

[[gnu::noinline]] void map_in_pieces(const Call& call, const Mapping& mapping) {
  const Walk walk =
      sdk::walk(mapping.result, mapping.operands[0], mapping.operands[1], mapping.operands[2]);
  const auto sheets = Sheets<4>::of(walk);
  if (!sheets) {
    map_rows(call, mapping, walk);
    return;
  }
  call.parallel_ranges(sheets->count(), sheets->holding(task_elements(walk)),
                       [&](int64_t first, int64_t end, int /*worker*/) {
                         SheetMapper mapper(mapping, *sheets);
                         sheets->each(first, end, std::bind_front(&SheetMapper::map, &mapper));
                       });
}

}  // namespace

void map(const Call& call, const Mapping& mapping) {
  if (!map_at_once(mapping)) {
    map_in_pieces(call, mapping);
  }
}

}  // namespace tensoryard::cpu
