// copy, cast, concat, and embedding from a dense table.
#include "device/faults.cuh"
#include "kernels/kernels.hpp"

namespace tensoryard::cuda {
namespace {

struct Move {
  Sweep<3> sweep;  // the target, the source, and ids if any
  Lookup lookup;
};

/// Keeps the bits. `Set` only bounds the elements' size.
template <class Set>
struct Copy {
  TY_DEVICE static void apply(const Line& source, Piece read, const Line& target, Piece written) {
    put<Set>(target, written, fetch<Set>(source, read));
  }
};

/// `Via` holds every value of `From`.
template <class From, class Via, class To>
struct Cast {
  TY_DEVICE static void apply(const Line& source, Piece read, const Line& target, Piece written) {
    store<To>(target, written, load<Via, From>(source, read));
  }
};

template <class Way>
__global__ __launch_bounds__(sweep_threads, 4) void move(const __grid_constant__ Move job) {
  bool is_bad = false;
  bool reports = false;
  const auto look_up = [&](std::array<Line, 3>& lines) {
    auto& [target, source, ids] = lines;
    const std::int64_t id = ids ? read<std::int64_t, Integers>(ids, 0) : 0;
    is_bad = ids && !job.lookup.has(id);
    source = source.moved(is_bad ? 0 : id * job.lookup.row_stride);
  };
  job.sweep.each(look_up, [&](const std::array<Line, 3>& lines, Piece piece) {
    reports |= is_bad && piece.column == 0;
    Way::apply(lines[1], {piece.column, is_bad ? 0 : piece.count}, lines[0], piece);
  });
  if (reports) {
    job.lookup.refuse(job.sweep.rows);
  }
}

auto kernel_for(Dtype from, Dtype to) {
  if (from == to) {
    return info(from).block_bytes < 8 ? move<Copy<Floats::With<Bool>>> : move<Copy<Among<double>>>;
  }
  if (Floats::has(from) && Floats::has(to)) {
    return move<Cast<Floats, float, Floats>>;
  }
  if (Integers::has(from)) {
    return move<Cast<Integers, std::int64_t, Dense>>;
  }
  return from == f64 ? move<Cast<Among<double>, double, Dense>>
                     : move<Cast<Floats::With<Float8E4M3, Float8E5M2>, float, Dense>>;
}

void launch_move(const sdk::Call& call, const Rows<3>& rows, const Lookup& lookup) {
  const Sweep sweep(call, rows);
  launch(call, kernel_for(rows.lines[1].dtype, rows.lines[0].dtype), sweep.grid(), {sweep, lookup});
}

void cast(const sdk::Call& call) { cast_into(call, call.operand(0), call.result()); }

void concat(const sdk::Call& call) {
  sdk::each_part(call, [&](sdk::View part, sdk::View place) { cast_into(call, part, place); });
}

void embedding(const sdk::Call& call) {
  launch_move(call, Lookup::rows_of(call), Lookup::of(call));
}

}  // namespace

void cast_into(const sdk::Call& call, sdk::View source, sdk::View target) {
  if (!transpose_into(call, source, target)) {
    launch_move(call, Rows<3>::merged({target, source}), {});
  }
}

void gather_into(const sdk::Call& call, sdk::View source, sdk::View starts, sdk::View target) {
  launch_move(call, Lookup::rows_of(target, source, 0, starts),
              {.table_rows = INT64_MAX, .row_stride = 1});
}

void add_movement(sdk::Kernels& kernels) {
  const sdk::Rule& dense = sdk::any_dense;
  for (const char* op : {"copy", "cast"}) {
    kernels.add(
        {.op = op, .operands = {dense}, .result = dense, .flags = TY_IN_PLACE, .run = cast});
  }
  kernels.add(
      {.op = "concat", .operands = {dense}, .result = dense, .options = "axis", .run = concat});
  kernels.add({.op = "embedding",
               .operands = {dense, sdk::any_integer},
               .result = dense,
               .run = embedding});
}

}  // namespace tensoryard::cuda
