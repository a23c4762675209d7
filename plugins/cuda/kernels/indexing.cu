// The ops that read or write at indices.
//
// To write, a thread owns a few columns of some of the result's slices. It goes through all the
// indices in order and takes those of its slices, so writes to one place keep their order. Very
// many indices are sorted first, and a thread then takes only one run of equal ones. To copy whole
// slices, as into a cache, a thread takes one index, and its warp looks for a later one that is
// equal.
#include <tensoryard/sdk/elementwise.hpp>
#include <tensoryard/sdk/sorted_indexing.hpp>

#include "device/faults.cuh"
#include "kernels/job.hpp"

namespace tensoryard::cuda {
namespace {

constexpr int threads = 256;

struct Indices {
  Rows<4>
      rows;  // the indexed tensor, the other one, the indices, and their order if they are sorted
  std::array<std::int64_t, 4> strides;  // along the axis
  std::int64_t entries;                 // along the axis that `rows` leaves out; 1 if none
  std::int64_t extent, owners;
  int span;  // the columns of a thread, which share an index
  sdk::Walk<1> distinct;
  FaultTicket ticket;

  /// A thread's columns, and which of the owners it is.
  struct Own {
    std::array<Line, 4> lines;
    Piece piece;
    std::int64_t owner;
  };

  [[nodiscard]] TY_DEVICE Own own() const {
    const std::int64_t spans = sdk::ceil_div(rows.length, span);
    const std::int64_t line = thread_item() / spans;
    const std::int64_t column = thread_item() % spans * span;
    return {rows[line % rows.count], Piece::at(column, std::min(column + span, rows.length)),
            line / rows.count};
  }

  /// Whichever thread comes first, it reports the first bad index, as the CPU does.
  TY_DEVICE void refuse() const {
    if (claim(ticket)) {
      for (std::int64_t position = 0; position < distinct.count(); ++position) {
        if (const auto id =
                read<std::int64_t, Integers>(rows.lines[2].moved(distinct[position][0]), 0);
            id < 0 || id >= extent) {
          report(ticket, Fault::bad_id, position, id, extent);
          return;
        }
      }
    }
  }
};

struct Gather {
  TY_DEVICE static void apply(const Line& indexed, const Line& other, Piece piece) {
    put<Dense>(other, piece, fetch<Dense>(indexed, piece));
  }
};

struct Copy {
  TY_DEVICE static void apply(const Line& indexed, const Line& other, Piece piece) {
    put<Dense>(indexed, piece, fetch<Dense>(other, piece));
  }
};

struct CastFloats {
  TY_DEVICE static void apply(const Line& indexed, const Line& other, Piece piece) {
    store<Floats>(indexed, piece, load<float, Floats>(other, piece));
  }
};

struct AddFloats {
  using Set = Floats::With<Float8E4M3, Float8E5M2>;
  TY_DEVICE static void apply(const Line& indexed, const Line& other, Piece piece) {
    Chunk<float> sums = load<float, Set>(indexed, piece);
    const Chunk<float> terms = load<float, Set>(other, piece);
    TY_UNROLLED for (int at = 0; at < chunk_length; ++at) { sums[at] += terms[at]; }
    store<Set>(indexed, piece, sums);
  }
};

struct AddIntegers {
  TY_DEVICE static void apply(const Line& indexed, const Line& other, Piece piece) {
    TY_KEEP_LOOP for (std::int64_t column = piece.column; column < piece.column + piece.count;
                      ++column) {
      Integers::with(indexed.dtype, [&]<class T>() {
        if constexpr (std::integral<T>) {
          write<Among<T>>(indexed, column,
                          sdk::elementwise::Add::apply(read<T, Among<T>>(indexed, column),
                                                       read<T, Among<T>>(other, column)));
        }
      });
    }
  }
};

template <class Way>
constexpr bool is_adding = std::is_same_v<Way, AddFloats> || std::is_same_v<Way, AddIntegers>;

template <class Way>
__global__ __launch_bounds__(threads, 1) void move_at(const __grid_constant__ Indices job) {
  const Indices::Own own = job.own();
  const std::array<Line, 4>& lines = own.lines;
  const Piece piece = own.piece;
  const std::int64_t owner = own.owner;
  const auto& [indexed, other, index, order] = lines;
  const auto at_turn = [&](int view, std::int64_t turn) {
    return read<std::int64_t, Integers>(lines[view].moved(turn * job.strides[view]), piece.column);
  };
  const auto id_in_order = [&](std::int64_t turn) { return at_turn(2, at_turn(3, turn)); };
  ptx::await_turn();
  if (owner >= job.owners) {
    return;
  }
  // Of equal indices, the first has all their terms added, and the last has its value copied.
  const std::int64_t rival = owner + (is_adding<Way> ? -1 : 1);
  const std::int64_t own_id = order ? id_in_order(owner) : 0;
  if (order && rival >= 0 && rival < job.entries && id_in_order(rival) == own_id) {
    return;
  }
  bool has_bad = false;
  TY_KEEP_LOOP for (std::int64_t turn = order ? owner : 0; turn < job.entries; ++turn) {
    const std::int64_t entry = order ? at_turn(3, turn) : turn;
    const std::int64_t id = at_turn(2, entry);
    if (order && id != own_id) {
      break;
    }
    const bool is_bad = id < 0 || id >= job.extent;
    has_bad |= is_bad;
    if (!is_bad && (order || (id & (job.owners - 1)) == owner)) {
      Way::apply(indexed.moved(id * job.strides[0]), other.moved(entry * job.strides[1]), piece);
    }
  }
  if (has_bad) {
    if constexpr (std::is_same_v<Way, Gather>) {
      put<Dense>(other, piece, {});
    }
    job.refuse();
  }
}

/// Each index has its own owner, and the last of equal ones is copied.
template <class Way>
__global__ __launch_bounds__(threads, 1) void copy_last(const __grid_constant__ Indices job) {
  const auto [lines, piece, owner] = job.own();
  const std::int64_t entry = std::min(owner, job.entries - 1);
  const Line ids{lines[2].moved(entry * job.strides[2]).first, job.strides[2], lines[2].dtype};
  const auto is_uniform = [](auto value) {
    return __any_sync(whole_warp, value != uniform(value) ? 1 : 0) == 0;
  };
  const bool is_shared =
      is_uniform(reinterpret_cast<std::uintptr_t>(ids.first)) && is_uniform(entry);
  ptx::await_turn();
  const auto id = read<std::int64_t, Integers>(ids, 0);
  bool is_replaced = false;
  Integers::with(ids.dtype, [&]<class T>() {
    for (std::int64_t ahead = 1 + (is_shared ? threadIdx.x % warp_lanes : 0);
         ahead < job.entries - entry; ahead += is_shared ? warp_lanes : 1) {
      is_replaced |= read<std::int64_t, Among<T>>(ids, ahead) == id;
    }
  });
  if (is_shared) {
    is_replaced = __any_sync(whole_warp, is_replaced ? 1 : 0) != 0;
  }
  if (owner != entry || is_replaced) {
    return;
  }
  if (id < 0 || id >= job.extent) {
    job.refuse();
  } else {
    Way::apply(lines[0].moved(id * job.strides[0]), lines[1].moved(entry * job.strides[1]), piece);
  }
}

struct Movers {
  void (*usual)(Indices);
  void (*for_slices)(Indices) = nullptr;
};

template <class Way>
const Movers copiers{move_at<Way>, copy_last<Way>};

void launch_move(const sdk::Call& call, Movers kernels, sdk::View indexed, sdk::View other,
                 bool writes, sdk::View order = {}) {
  const sdk::View index = call.operand(1);
  if (index.count() == 0) {
    return;
  }
  const auto work = sdk::Indexing::of(call, indexed);
  const auto own = [&](sdk::View view) {
    return writes ? view.narrowed(work.axis, 0, 1) : view.raw();
  };
  const auto rows = Rows<4>::merged({own(work.indexed), own(other), own(index), order});
  const int span = rows.lines[2].step == 0 ? chunk_length : 1;
  const std::int64_t columns = rows.count * sdk::ceil_div(rows.length, span);
  const std::int64_t entries = writes ? index.extent(work.axis) : 1;
  const std::int64_t enough = 1024L * device_of(call).properties.processors;
  const sdk::Walk<1> distinct = sdk::walk(sdk::distinct(index));
  // Where warps share their indices, and looking ahead is the lesser work.
  const bool copies_slices = kernels.for_slices != nullptr && !order && span == chunk_length &&
                             columns >= warp_lanes * (distinct.count() / entries) && entries > 1 &&
                             entries / warp_lanes * columns <= 2 * std::max(columns, enough);
  const std::int64_t owners =
      order || copies_slices ? entries : work.owners(entries, columns, enough);
  launch(call, copies_slices ? kernels.for_slices : kernels.usual,
         thread_each(columns * owners, threads),
         {rows,
          {work.stride, other.stride(work.axis), index.stride(work.axis),
           order ? order.stride(work.axis) : 0},
          entries,
          work.extent,
          owners,
          span,
          distinct,
          stream_of(call).ticket()});
}

void gather(const sdk::Call& call) {
  launch_move(call, {move_at<Gather>}, call.operand(0), call.result(), false);
}

template <bool Adds>
void update(const sdk::Call& call, sdk::View order) {
  const Dtype dtype = call.result().dtype();
  const Movers adder{is_float(dtype) ? move_at<AddFloats> : move_at<AddIntegers>};
  const Movers copier = call.operand(2).dtype() != dtype ? copiers<CastFloats> : copiers<Copy>;
  launch_move(call, Adds ? adder : copier, call.result(), call.operand(2), true, order);
}

template <bool Adds>
void update_plainly(const sdk::Call& call) {
  update<Adds>(call, {});
}

template <bool Adds>
void update_in_order(Job& job) {
  const TyTensor order = sdk::order_of_indices(job);
  if (job.runs) {
    update<Adds>(job.call, order);
  }
}

}  // namespace

void add_indexing(sdk::Kernels& kernels) {
  sdk::add_indexing_rows(
      kernels,
      {.gather = gather, .scatter = update_plainly<false>, .index_add = update_plainly<true>});
  sdk::add_sorted_indexing_rows<Job, update_in_order<false>, update_in_order<true>>(kernels);
}

}  // namespace tensoryard::cuda
