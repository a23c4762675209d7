// The ops that read or write at indices.
//
// To write, a thread owns a few columns of some of the result's slices. It goes through all the
// indices in order and takes those of its slices, so writes to one place keep their order.
#include <tensoryard/sdk/elementwise.hpp>
#include <tensoryard/sdk/indexing.hpp>

#include "device/faults.cuh"
#include "kernels/kernels.hpp"

namespace tensoryard::cuda {
namespace {

constexpr int threads = 256;

struct Indices {
  Rows<3> rows;                         // the indexed tensor, the other one, and the indices
  std::array<std::int64_t, 3> strides;  // along the axis
  std::int64_t entries;                 // along the axis that `rows` leaves out; 1 if none
  std::int64_t extent, owners;
  int span;  // the columns of a thread, which share an index
  sdk::Walk<1> distinct;
  FaultTicket ticket;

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
__global__ __launch_bounds__(threads, 1) void move_at(const __grid_constant__ Indices job) {
  const std::int64_t spans = sdk::ceil_div(job.rows.length, job.span);
  const std::int64_t line = thread_item() / spans;
  const std::int64_t owner = line / job.rows.count;
  const std::int64_t column = thread_item() % spans * job.span;
  const Piece piece = Piece::at(column, std::min(column + job.span, job.rows.length));
  const auto [indexed, other, index] = job.rows[line % job.rows.count];
  ptx::await_turn();
  bool has_bad = false;
  TY_KEEP_LOOP for (std::int64_t entry = 0; owner < job.owners && entry < job.entries; ++entry) {
    const auto id = read<std::int64_t, Integers>(index.moved(entry * job.strides[2]), column);
    const bool is_bad = id < 0 || id >= job.extent;
    has_bad |= is_bad;
    if (!is_bad && (id & (job.owners - 1)) == owner) {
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

void launch_move(const sdk::Call& call, void (*kernel)(Indices), sdk::View indexed, sdk::View other,
                 bool writes) {
  const sdk::View index = call.operand(1);
  if (index.count() == 0) {
    return;
  }
  const auto work = sdk::Indexing::of(call, indexed);
  const auto own = [&](sdk::View view) {
    return writes ? view.narrowed(work.axis, 0, 1) : view.raw();
  };
  const auto rows = Rows<3>::merged({own(work.indexed), own(other), own(index)});
  const int span = rows.lines[2].step == 0 ? chunk_length : 1;
  const std::int64_t columns = rows.count * sdk::ceil_div(rows.length, span);
  const std::int64_t entries = writes ? index.extent(work.axis) : 1;
  const std::int64_t owners =
      work.owners(entries, columns, 1024L * device_of(call).properties.processors);
  launch(call, kernel, thread_each(columns * owners, threads),
         {rows,
          {work.stride, other.stride(work.axis), index.stride(work.axis)},
          entries,
          work.extent,
          owners,
          span,
          sdk::walk(sdk::distinct(index)),
          stream_of(call).ticket()});
}

void gather(const sdk::Call& call) {
  launch_move(call, move_at<Gather>, call.operand(0), call.result(), false);
}

void scatter(const sdk::Call& call) {
  const bool converts = call.operand(2).dtype() != call.result().dtype();
  launch_move(call, converts ? move_at<CastFloats> : move_at<Copy>, call.result(), call.operand(2),
              true);
}

void index_add(const sdk::Call& call) {
  launch_move(call, is_float(call.result().dtype()) ? move_at<AddFloats> : move_at<AddIntegers>,
              call.result(), call.operand(2), true);
}

}  // namespace

void add_indexing(sdk::Kernels& kernels) {
  sdk::add_indexing_rows(kernels, {.gather = gather, .scatter = scatter, .index_add = index_add});
}

}  // namespace tensoryard::cuda
