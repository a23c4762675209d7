#include "tuned/map.hpp"

namespace tensoryard::cpu {
namespace {

/// The count of a view that is one strip of `dtype`; 0 for any other.
int64_t length_as_strip(View view, Dtype dtype) {
  int64_t count = view.dtype() == dtype ? 1 : 0;
  for (int axis = view.rank() - 1; axis >= 0; --axis) {
    count *= view.stride(axis) == count || view.extent(axis) == 1 ? view.extent(axis) : 0;
  }
  return count;
}

/// Small contiguous calls are common, and their time is all in the set-up.
bool map_at_once(const Mapping& mapping) {
  const int64_t count = length_as_strip(mapping.result, mapping.written_as);
  if (count == 0 || count > elements_per_task) {
    return false;
  }
  const auto strip_of = [](View view) {
    return Strip{Run{view.base(), view.dtype()}.after(view.offset()).data, view.dtype()};
  };
  Inputs in;
  for (int index = 0; index < 3 && mapping.operands[index]; ++index) {
    if (length_as_strip(mapping.operands[index], mapping.read_as[index]) == 0) {
      return false;
    }
    in[index] = strip_of(mapping.operands[index]);
  }
  mapping.loop(in, strip_of(mapping.result), count);
  return true;
}

[[gnu::noinline]] void map_in_pieces(const Call& call, const Mapping& mapping) {
  const auto walk =
      sdk::walk(mapping.result, mapping.operands[0], mapping.operands[1], mapping.operands[2]);
  const bool may_stream = is_worth_streaming(walk.count(), mapping.result.dtype());
  call.parallel_ranges(
      walk.count(), elements_per_task, [&](int64_t first, int64_t end, int /*worker*/) {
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

}  // namespace

void map(const Call& call, const Mapping& mapping) {
  if (!map_at_once(mapping)) {
    map_in_pieces(call, mapping);
  }
}

}  // namespace tensoryard::cpu
