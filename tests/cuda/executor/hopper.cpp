#include "executor/hopper.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <string_view>

namespace executor {
namespace {

using tensoryard::sdk::load;

constexpr std::size_t row_bytes = 128;

/// What a CUtensorMap holds here.
struct Boxes {
  const std::byte* first;
  std::array<std::uint64_t, 4> extents, pitches;  // columns first
  std::uint32_t rank, box_rows;
};

/// By the `arrivals` that each counts in.
std::multimap<const Arrivals*, std::function<void()>>& copies() {
  static auto* const started = new std::multimap<const Arrivals*, std::function<void()>>;
  return *started;
}

/// The 128-byte swizzle moves 16 bytes within a row by the row's number.
std::size_t swizzled(std::size_t row, std::size_t column) {
  return (row * row_bytes) + ((2 * column) ^ (row % 8 * 16));
}

CUresult encode(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* first,
                const cuuint64_t* extents, const cuuint64_t* pitch, const cuuint32_t* box,
                const cuuint32_t* steps, CUtensorMapInterleave interleave,
                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion /*promotion*/,
                CUtensorMapFloatOOBfill fill) {
  require(type == CU_TENSOR_MAP_DATA_TYPE_UINT16 &&
              (rank == 2 || (rank == 4 && box[2] * box[3] == 1)) && box[0] == row_bytes / 2 &&
              steps[0] * steps[1] == 1 && interleave == CU_TENSOR_MAP_INTERLEAVE_NONE &&
              swizzle == CU_TENSOR_MAP_SWIZZLE_128B && fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
          "only swizzled boxes of a 16-bit matrix are modelled");
  Boxes boxes{static_cast<std::byte*>(first), {1, 1, 1, 1}, {2}, rank, box[1]};
  std::copy_n(extents, rank, boxes.extents.begin());
  std::copy_n(pitch, rank - 1, boxes.pitches.begin() + 1);
  const auto is_bad_pitch = [&](std::uint64_t bytes) {
    return bytes % 16 != 0 || bytes < 2 * extents[0] || bytes >> 40 != 0;
  };
  if (reinterpret_cast<std::uintptr_t>(first) % 16 != 0 || box[1] - 1 >= 256 ||
      std::ranges::any_of(std::span(pitch, rank - 1), is_bad_pitch) ||
      std::ranges::any_of(boxes.extents, [](std::uint64_t count) { return (count - 1) >> 32; })) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  tensoryard::sdk::store(map, boxes);
  return CUDA_SUCCESS;
}

}  // namespace

void arrive(Arrivals& arrivals) {
  require(arrivals.come++ < arrivals.wanted, "a round was never waited for");
}

void start_copy(const CUtensorMap& boxes, std::span<const int> at, std::span<std::byte> target,
                Arrivals& arrivals) {
  const auto matrix = load<Boxes>(&boxes);
  require(target.size() == matrix.box_rows * row_bytes, "a copy expects other bytes than a box's");
  require(reinterpret_cast<std::uintptr_t>(target.data()) % 1024 == 0, "a misaligned box");
  std::ranges::fill(target, std::byte{0xff});
  require(at.size() == matrix.rank, "a copy has another rank than its boxes");
  std::array<std::int64_t, 4> corner{};
  std::ranges::reverse_copy(at, corner.begin());
  const auto copy = [=] {
    std::ranges::fill(target, std::byte{0});
    for (std::size_t item = 0; item < target.size() / 2; ++item) {
      const std::array<std::size_t, 4> within{item % (row_bytes / 2), item / (row_bytes / 2)};
      std::uint64_t offset = 0;
      bool is_inside = true;
      for (std::size_t axis = 0; axis < 4; ++axis) {
        is_inside &= corner[axis] + within[axis] < matrix.extents[axis];
        offset += (corner[axis] + within[axis]) * matrix.pitches[axis];
      }
      if (is_inside) {
        std::memcpy(&target[swizzled(within[1], within[0])], matrix.first + offset, 2);
      }
    }
  };
  arrive(arrivals);
  copies().emplace(&arrivals, copy);
}

// The hardware knows only whether the count is odd.
void await_round(Arrivals& arrivals, unsigned index) {
  require(arrivals.ended - index < 2, "a thread waits for a round that is not the latest or next");
  while (arrivals.ended == index) {
    if (arrivals.come < arrivals.wanted) {
      yield();
      continue;
    }
    while (auto copy = copies().extract(&arrivals)) {
      copy.mapped()();
    }
    arrivals = {index + 1, arrivals.wanted};
  }
}

// A and the sums lie as in mma.m16n8k16, so this is one of those for every 8 rows of the box.
template <class T>
void multiply_box(std::span<float> sums, const Warp& lanes, const std::byte* box, int slice,
                  bool is_transposed) {
  const auto pair = [&](std::size_t n, std::size_t k) -> std::uint32_t {
    if (!is_transposed) {
      return load<std::uint32_t>(box + swizzled(n, k));
    }
    const std::byte* const own = box + (n / 64 * 128 * row_bytes);
    return load<std::uint16_t>(own + swizzled(k, n % 64)) |
           (std::uint32_t{load<std::uint16_t>(own + swizzled(k + 1, n % 64))} << 16);
  };
  Warp operands = lanes;
  const int t = running.lane % 4;
  for (std::size_t first = 0; first < sums.size(); first += 4) {
    for (int lane = 8 * t; lane < (8 * t) + 8; ++lane) {  // those whose `b` this thread needs
      for (int half = 0; half < 2; ++half) {
        operands[lane][4 + half] =
            pair((2 * first) + (lane / 4), (16 * slice) + (8 * half) + (lane % 4 * 2));
      }
    }
    tensoryard::sdk::store(&sums[first], model::mma<T>(operands, running.lane,
                                                       load<std::array<float, 4>>(&sums[first])));
  }
}
template void multiply_box<tensoryard::Float16>(std::span<float>, const Warp&, const std::byte*,
                                                int, bool);
template void multiply_box<tensoryard::Bfloat16>(std::span<float>, const Warp&, const std::byte*,
                                                 int, bool);

template <class T>
void multiply_boxes(std::span<float> sums, const std::byte* a, const std::byte* b) {
  const auto value = [](const std::byte* box, std::size_t row, std::size_t column) {
    return static_cast<float>(load<T>(box + swizzled(row, column)));
  };
  const std::size_t first_row = (16 * (running.thread.y % 4)) + (running.lane / 4);
  for (std::size_t at = 0; at < sums.size(); ++at) {
    double sum = sums[at];
    for (std::size_t k = 0; k < row_bytes / 2; ++k) {
      sum += double{value(a, first_row + (at % 4 / 2 * 8), k)} *
             value(b, (at / 4 * 8) + (running.lane % 4 * 2) + (at % 2), k);
    }
    sums[at] = static_cast<float>(sum);
  }
}
template void multiply_boxes<tensoryard::Float16>(std::span<float>, const std::byte*,
                                                  const std::byte*);
template void multiply_boxes<tensoryard::Bfloat16>(std::span<float>, const std::byte*,
                                                   const std::byte*);

}  // namespace executor

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the toolkit has its own style.
cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*found*/) {
  executor::require(symbol == std::string_view("cuTensorMapEncodeTiled"), "an unmodelled function");
  *function =
      reinterpret_cast<void*>(static_cast<decltype(&cuTensorMapEncodeTiled)>(executor::encode));
  return cudaSuccess;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
