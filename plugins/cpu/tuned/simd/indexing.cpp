// The ops that read or write at indices. Where a run of elements shares one, it moves as a whole.
#include <atomic>
#include <tensoryard/sdk/elementwise.hpp>
#include <tensoryard/sdk/indexing.hpp>

#include "ids.hpp"
#include "tuned/simd/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace tensoryard::cpu::TY_ISA {
namespace {

/// Rows of `width` adjacent elements that each have their own index. Steps and the stride are in
/// elements.
struct Scattered {
  const int64_t* ids;
  int64_t id_step;
  Run indexed, other;
  int64_t stride, count, width;
};

/// What an op does to the indexed tensor and the other one. Both have one dtype in `each`.
struct Move {
  void (*run)(const Run& indexed, const Run& other, int64_t count);
  void (*each)(const Scattered&);
};

template <class T, void (*Act)(T& indexed, T& other), void (*OnRow)(T*, T*, int64_t width)>
void act_on_each(const Scattered& given) {
  const Scattered work = given;
  T* indexed = reinterpret_cast<T*>(work.indexed.data);
  T* other = reinterpret_cast<T*>(work.other.data);
  const auto loop = [&](int64_t id_step, int64_t indexed_step, int64_t stride,
                        int64_t other_step) TY_LAMBDA {
#pragma GCC unroll 4
    for (int64_t at = 0; at < work.count; ++at) {
      Act(indexed[(at * indexed_step) + (work.ids[at * id_step] * stride)], other[at * other_step]);
    }
  };
  if (work.width > 1) {
    for (int64_t at = 0; at < work.count; ++at) {
      OnRow(indexed + (at * work.indexed.step) + (work.ids[at * work.id_step] * work.stride),
            other + (at * work.other.step), work.width);
    }
  } else if (work.id_step == 1 && work.indexed.step == 0 && work.stride == 1 &&
             work.other.step == 1) {
    loop(1, 0, 1, 1);  // along the last axis
  } else {
    loop(work.id_step, work.indexed.step, work.stride, work.other.step);
  }
}

template <bool Reads, class T>
void copy_one(T& indexed, T& other) {
  std::memcpy(Reads ? &other : &indexed, Reads ? &indexed : &other, sizeof(T));
}

template <bool Reads, class T>
HWY_INLINE void copy_row(T* indexed, T* other, int64_t width) {
  copy_bytes(reinterpret_cast<std::byte*>(Reads ? indexed : other),
             reinterpret_cast<std::byte*>(Reads ? other : indexed), width * int64_t{sizeof(T)});
}

template <bool Reads>
void copy_each(const Scattered& work) {
  with_bits(work.other.dtype, [&]<class T>() TY_LAMBDA {
    act_on_each<T, copy_one<Reads, T>, copy_row<Reads, T>>(work);
  });
}

/// Moves parts of three views of one shape: elements, or rows that share an index, or sheets.
class Mover {
 public:
  Mover(View index, View indexed, View other, int64_t stride, Move move)
      : width_(row_width(index, indexed, other)),
        walk_(sdk::walk(index.without_last(width_ > 1 ? 1 : 0), indexed, other)),
        index_(index),
        indexed_(indexed),
        other_(other),
        stride_(stride),
        move_(move) {}
  Mover(const Mover&) = delete;
  Mover& operator=(const Mover&) = delete;
  ~Mover() = default;

  [[nodiscard]] int64_t parts() const { return sheets_ ? sheets_->count() : walk_.count(); }
  [[nodiscard]] int64_t parts_per_task() const {
    return sheets_ ? sheets_->holding(elements_per_task) : elements_per_task / width_;
  }

  /// Writes to one place keep their order.
  void move(int64_t first, int64_t end) const {
    if (!sheets_) {
      walk_.runs(first, end,
                 [&](const auto& at, int64_t length) { move_line(at, walk_.steps(), length); });
      return;
    }
    sheets_->each(first, end, [&](Offsets at, int64_t rows, int64_t columns) {
      for (int64_t column = 0; column < columns; ++column) {
        move_line(at, sheets_->apart(), rows);
        std::ranges::transform(at, walk_.steps(), at.begin(), std::plus());
      }
    });
  }

 private:
  using Offsets = sdk::Walk<3>::Offsets;

  /// Of the last axis, if it is a short row of one dtype and one index. Otherwise 1.
  static int64_t row_width(View index, View indexed, View other) {
    const bool is_row = index.rank() > 1 && index.stride(-1) == 0 && indexed.stride(-1) == 1 &&
                        other.stride(-1) == 1 && indexed.dtype() == other.dtype();
    return is_row && index.extent(-1) <= 1024 ? std::max<int64_t>(index.extent(-1), 1) : 1;
  }

  void move_line(const Offsets& at, const Offsets& steps, int64_t length) const {
    const Run ids{index_.at(at[0]), index_.dtype(), steps[0]};
    const Run ours{indexed_.at(at[1]), indexed_.dtype(), steps[1]};
    const Run theirs{other_.at(at[2]), other_.dtype(), steps[2]};
    if ((ids.step == 0 && width_ == 1) || ours.dtype != theirs.dtype) {
      const int64_t shared = ids.step == 0 ? length : 1;
      for (int64_t done = 0; done < length; done += shared) {
        const auto id = index_.read<int64_t>(at[0] + (done * ids.step));
        move_.run({indexed_.at(at[1] + (done * ours.step) + (id * stride_)), ours.dtype, ours.step},
                  theirs.after(done), shared);
      }
    } else if (ids.dtype == i64) {
      move_.each({reinterpret_cast<const int64_t*>(ids.data), ids.step, ours, theirs, stride_,
                  length, width_});
    } else {
      std::array<int64_t, 512> wide;
      for (int64_t done = 0; done < length; done += std::ssize(wide)) {
        const int64_t count = std::min(std::ssize(wide), length - done);
        convert(ids.after(done), {reinterpret_cast<std::byte*>(wide.data()), i64}, count);
        move_.each({wide.data(), 1, ours.after(done), theirs.after(done), stride_, count, width_});
      }
    }
  }

  int64_t width_;
  sdk::Walk<3> walk_;
  std::optional<Sheets<3>> sheets_ = Sheets<3>::of_short_rows(walk_, width_ == 1 ? 15 : 0);
  View index_, indexed_, other_;
  int64_t stride_;
  Move move_;
};

/// As check_ids, but all threads first see whether there is a bad one to look for.
void check_index(const Call& call, int64_t extent) {
  const TyTensor compact = sdk::distinct(call.operand(1));
  const View ids = compact;
  const auto walk = sdk::walk(ids);
  std::atomic<bool> is_suspect = ids.dtype() != i64 || walk.steps()[0] != 1;
  call.parallel_ranges(is_suspect ? 0 : walk.count(), elements_per_task,
                       [&](int64_t first, int64_t end, int /*worker*/) {
                         int64_t signs = 0;
                         walk.runs(first, end, [&](const auto& at, int64_t length) HWY_ATTR {
                           const auto* const run = ids.base<std::uint64_t>() + at[0];
                           std::uint64_t found = 0;
                           for (int64_t index = 0; index < length; ++index) {
                             found |= run[index] | (extent - 1 - run[index]);
                           }
                           signs |= static_cast<int64_t>(found);
                         });
                         if (signs < 0) {
                           is_suspect = true;
                         }
                       });
  if (is_suspect) {
    check_ids(ids, extent);
  }
}

void read_at(const Call& call, View index, View indexed, int64_t stride) {
  const Mover mover(index, indexed, call.result(), stride, {convert, copy_each<true>});
  call.parallel_ranges(mover.parts(), mover.parts_per_task(),
                       [&](int64_t first, int64_t end, int /*worker*/) { mover.move(first, end); });
}

void gather(const Call& call) {
  const auto work = sdk::Indexing::of(call, call.operand(0));
  check_index(call, work.extent);
  read_at(call, call.operand(1), work.indexed, work.stride);
}

/// Threads share out another axis than the indexed one, so writes to one place keep their order.
void update(const Call& call, Move move) {
  const View index = call.operand(1);
  const auto work = sdk::Indexing::of(call, call.result());
  check_index(call, work.extent);
  if (index.count() == 0) {
    return;
  }
  int split = 0;
  while (split < index.rank() - 1 && (split == work.axis || index.extent(split) == 1)) {
    ++split;
  }
  const int64_t extent = index.extent(split);
  const int64_t least = split == work.axis ? extent : (split == index.rank() - 1 ? 512 : 1);
  const int64_t grain = std::max(least, elements_per_task / (index.count() / extent));
  call.parallel_ranges(extent, grain, [&](int64_t first, int64_t end, int /*worker*/) {
    const auto part = [&](View view) { return view.narrowed(split, first, end - first); };
    const std::array parts{part(index), part(work.indexed), part(call.operand(2))};
    const Mover mover(parts[0], parts[1], parts[2], work.stride, move);
    mover.move(0, mover.parts());
  });
}

void scatter(const Call& call) {
  update(call, {[](const Run& to, const Run& from, int64_t count) { convert(from, to, count); },
                copy_each<false>});
}

template <class T>
void add_one(T& sum, T& term) {
  using Sum = std::conditional_t<sdk::NarrowElement<T>, float, T>;
  sum = sdk::convert<T>(
      sdk::elementwise::Add::apply(sdk::convert<Sum>(sum), sdk::convert<Sum>(term)));
}

template <class T>
HWY_INLINE void add_row(T* sums, T* terms, int64_t width) {
  if constexpr (is_vector_float(sdk::dtype_of<T>)) {
    using Codec = std::conditional_t<std::is_same_v<T, Bfloat16>, Bf16, AnyFloat>;
    const Strip to{reinterpret_cast<std::byte*>(sums), sdk::dtype_of<T>};
    const Strip from{reinterpret_cast<std::byte*>(terms), sdk::dtype_of<T>};
    for_pairs(width, [&](int64_t at, auto count) TY_LAMBDA {
      Codec::write(Codec::read(to, at, count) + Codec::read(from, at, count), to, at, count);
    });
  } else {
    for (int64_t at = 0; at < width; ++at) {
      add_one(sums[at], terms[at]);
    }
  }
}

template <class T>
void add_run(const Run& to, const Run& from, int64_t count) {
  T* const sums = reinterpret_cast<T*>(to.data);
  T* const terms = reinterpret_cast<T*>(from.data);
  if (to.step == 1 && from.step == 1) {
    add_row(sums, terms, count);
    return;
  }
  for (int64_t at = 0; at < count; ++at) {
    add_one(sums[at * to.step], terms[at * from.step]);
  }
}

template <class... Ts>
void add_index_add(sdk::Kernels& kernels) {
  const auto add = [&](Dtype dtype, sdk::Run run) {
    kernels.add({.op = "index_add",
                 .operands = {{dtype}, sdk::any_integer, {dtype}},
                 .result = {dtype},
                 .options = "axis",
                 .run = run});
  };
  (add(sdk::dtype_of<Ts>,
       [](const Call& call) {
         update(call, {add_run<Ts>, act_on_each<Ts, add_one<Ts>, add_row<Ts>>});
       }),
   ...);
}

}  // namespace

void look_up(const Call& call) {
  const View table = call.operand(0);
  check_index(call, table.extent(0));
  TyTensor index = call.operand(1).raw();
  TyTensor first_row = table.raw();
  const int last = index.rank++;
  index.shape[last] = table.extent(1);
  index.strides[last] = 0;
  first_row.rank = index.rank;
  std::ranges::copy(index.shape, first_row.shape);
  std::ranges::fill(first_row.strides, 0);
  first_row.strides[last] = table.stride(1);
  read_at(call, index, first_row, table.stride(0));
}

void add_indexing(sdk::Kernels& kernels) {
  using sdk::any_dense;
  using sdk::any_integer;
  for (const char* op : {"gather", "index_select"}) {
    kernels.add({.op = op,
                 .operands = {any_dense, any_integer},
                 .result = any_dense,
                 .options = "axis",
                 .run = gather});
  }
  for (const char* op : {"scatter", "index_copy"}) {
    kernels.add({.op = op,
                 .operands = {any_dense, any_integer, any_dense},
                 .result = any_dense,
                 .options = "axis",
                 .run = scatter});
  }
  add_index_add<float, Bfloat16, Float16, std::int32_t, int64_t>(kernels);
}

}  // namespace tensoryard::cpu::TY_ISA
HWY_AFTER_NAMESPACE();
