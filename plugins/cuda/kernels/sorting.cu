// sort and topk, in the launches that the SDK's SortPass describes. Values are copied from x once
// their places are known, so they keep their bits.
#include <tensoryard/sdk/sorting.hpp>

#include "device/rows.cuh"
#include "kernels/job.hpp"

namespace tensoryard::cuda {
namespace {

constexpr int threads = sdk::SortPass::threads;
constexpr int tile_bits = sdk::SortPass::tile_bits;
constexpr int tile_length = 1 << tile_bits;

using Narrow = Among<float, Bfloat16, Float16, std::int32_t, std::uint32_t, std::int16_t,
                     std::int8_t, std::uint8_t, Bool>;
using Wide = Among<std::int64_t, double>;

template <class Key>
struct alignas(2 * sizeof(Key)) Entry {
  Key key;
  std::int32_t index;

  TY_DEVICE bool operator<(const Entry& other) const {
    return key < other.key || (key == other.key && index < other.index);
  }
};

struct Sort {
  sdk::SortPass pass;
  Rows<3> rows;  // x, the values and the indices
  int flip;      // all ones for a descending order
};

/// Puts an entry at a place in a run that this pass makes.
template <class Set, class Key>
TY_DEVICE void deliver(const Sort& job, std::int64_t line, std::int64_t run, std::int64_t place,
                       Entry<Key> entry) {
  const sdk::Runs& made = job.pass.made;
  if (made.count > 1) {
    reinterpret_cast<Entry<Key>*>(
        job.pass.target)[(line * made.entries) + (run * made.pitch) + place] = entry;
    return;
  }
  const std::array<Line, 3> lines = job.rows[line];
  Set::with(lines[0].dtype, [&]<class T>() {
    write<Among<T>>(lines[1], place, read<T, Among<T>>(lines[0], entry.index));
  });
  write<Among<std::int64_t>>(lines[2], place, std::int64_t{entry.index});
}

/// Calls visit(line, run, place in the run, place in the tile) for the first 2^bits places of each
/// of the tile's runs. The run may be past the last.
template <class Visit>
TY_DEVICE void each_place(const sdk::SortPass& pass, int bits, Visit visit) {
  const auto run_bits = static_cast<int>(tile_bits - pass.width_bits);
  for (int item = static_cast<int>(threadIdx.x); item < 1 << (run_bits + bits); item += threads) {
    const int own = pass.is_across != 0 ? item & ((1 << run_bits) - 1) : item >> bits;
    const int place = pass.is_across != 0 ? item >> run_bits : item & ((1 << bits) - 1);
    const std::int64_t number = (std::int64_t{blockIdx.x} << run_bits) + own;
    const std::int64_t run = number < pass.lines ? 0 : number / pass.lines;
    visit(number - (run * pass.lines), run, place, (own << pass.width_bits) + place);
  }
}

/// In every 2^size_bits entries, orders 2^pair_bits pairs, which pair_of(number) names.
template <class Key, class PairOf>
TY_DEVICE void exchange(std::array<Entry<Key>, tile_length>& tile, int size_bits, int pair_bits,
                        PairOf pair_of) {
  for (int item = static_cast<int>(threadIdx.x); item < 1 << (tile_bits - size_bits + pair_bits);
       item += threads) {
    const int first = item >> pair_bits << size_bits;
    const auto [low, high] = pair_of(item & ((1 << pair_bits) - 1));
    const Entry<Key> a = tile[first + low];
    const Entry<Key> b = tile[first + high];
    if (b < a) {
      tile[first + low] = b;
      tile[first + high] = a;
    }
  }
  __syncthreads();
}

template <class Set, class Key>
__global__ __launch_bounds__(threads, 4) void sort_tiles(const __grid_constant__ Sort job) {
  const sdk::SortPass& pass = job.pass;
  const auto width_bits = static_cast<int>(pass.width_bits);
  const auto kept_bits = static_cast<int>(pass.kept_bits);
  auto& tile = ptx::shared<std::array<Entry<Key>, tile_length>>();
  ptx::await_turn();
  each_place(pass, width_bits, [&](std::int64_t line, std::int64_t run, int place, int slot) {
    const std::int64_t column = (run << width_bits) + place;
    Key key = std::numeric_limits<Key>::max();
    if (column < pass.length) {
      const Line x = job.rows[line][0];
      Set::with(x.dtype,
                [&]<class T>() { key = sdk::key_of(read<T, Among<T>>(x, column)) ^ job.flip; });
    }
    tile[slot] = {key, static_cast<std::int32_t>(column)};
  });
  __syncthreads();

  // Two sorted halves are compared back to front, which leaves the lesser entries in the first, and
  // then sorted again. Once a half is as long as what is kept, only its front goes on.
  for (int size_bits = 1; size_bits <= width_bits; ++size_bits) {
    const int half_bits = size_bits - 1 < kept_bits ? size_bits - 1 : kept_bits;
    const int last = (1 << (size_bits - 1)) + (1 << half_bits) - 1;
    exchange(tile, size_bits, half_bits, [&](int pair) { return std::array{pair, last - pair}; });
    for (int distance = (1 << half_bits) / 2; distance > 0; distance /= 2) {
      exchange(tile, size_bits, size_bits > kept_bits ? half_bits - 1 : half_bits, [&](int pair) {
        const int low = (2 * pair) - (pair & (distance - 1));
        return std::array{low, low + distance};
      });
    }
  }

  each_place(pass, kept_bits, [&](std::int64_t line, std::int64_t run, int place, int slot) {
    if (place < pass.kept && (run << width_bits) + place < pass.length) {
      deliver<Set>(job, line, run, place, tile[slot]);
    }
  });
}

template <class Set, class Key>
__global__ __launch_bounds__(threads, 4) void merge_runs(const __grid_constant__ Sort job) {
  const sdk::SortPass& pass = job.pass;
  const std::int64_t line = thread_item() / pass.given.entries;
  const auto count = static_cast<unsigned>(pass.given.entries);
  const auto pitch = static_cast<unsigned>(pass.given.pitch);
  const auto ways = static_cast<unsigned>(pass.ways);
  const auto at = static_cast<unsigned>(thread_item() - (line * count));
  const unsigned own = at / pitch;
  ptx::await_turn();
  if (line >= pass.lines) {
    return;
  }
  const auto* const entries = reinterpret_cast<const Entry<Key>*>(pass.source) + (line * count);
  const Entry<Key> entry = entries[at];
  unsigned place = at - (own * pitch);
  for (unsigned run = own / ways * ways;
       run / ways == own / ways && run < pass.given.count && place < pass.kept; ++run) {
    const unsigned first = run * pitch;
    unsigned low = first;
    unsigned high = run == own ? first : std::min(first + pitch, count);
    while (low < high) {
      const unsigned middle = (low + high) / 2;
      const bool is_before = entries[middle] < entry;
      low = is_before ? middle + 1 : low;
      high = is_before ? high : middle;
    }
    place += low - first;
  }
  if (place < pass.kept) {
    deliver<Set>(job, line, own / ways, place, entry);
  }
}

template <class Set, class Key>
void sort_as(Job& job, const sdk::Lines::Views& views, bool is_descending) {
  sdk::SortPass::each(
      job, sdk::Lines::of(views, -1), sizeof(Entry<Key>), [&](const sdk::SortPass& pass) {
        if (job.runs) {
          launch(job.call, pass.ways == 0 ? sort_tiles<Set, Key> : merge_runs<Set, Key>,
                 {pass.groups, threads},
                 {pass, Rows<3>::along_last(views), is_descending ? -1 : 0});
        }
      });
}

}  // namespace

void sort_into(Job& job, sdk::View x, sdk::View values, sdk::View indices, bool is_descending) {
  (Wide::has(x.dtype()) ? sort_as<Wide, std::int64_t>
                        : sort_as<Narrow, std::int32_t>)(job, {x, values, indices}, is_descending);
}

void add_sorting(sdk::Kernels& kernels) { sdk::add_sorting_rows<Job>(kernels); }

}  // namespace tensoryard::cuda
