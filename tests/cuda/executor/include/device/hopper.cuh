// Takes the place of the plugin's wrappers for sm_90a, and calls their host models.
#pragma once

#include "device/ptx.cuh"
#include "executor/hopper.hpp"

namespace tensoryard::cuda::ptx {

inline bool has_warp_groups() { return executor::running.architecture == 90; }

using executor::Arrivals;
using executor::await_round;

inline void reset(Arrivals& arrivals, unsigned count = 1) {
  executor::require(has_warp_groups(), "an instruction of sm_90a ran on another device");
  arrivals = {.wanted = static_cast<std::uint16_t>(count)};
}

inline void arrive(Arrivals& arrivals) {
  executor::meet_warp({});
  if (executor::running.lane == 0) {
    executor::arrive(arrivals);
  }
}

template <std::size_t Rank = 4>
void copy_box(const CUtensorMap& boxes, const std::array<int, Rank>& at, void* target,
              unsigned bytes, Arrivals& arrivals) {
  executor::meet_warp({});
  if (executor::running.lane == 0) {
    executor::start_copy(boxes, at, {static_cast<std::byte*>(target), bytes}, arrivals);
  }
}

inline void copy_box(const CUtensorMap& boxes, int row, int column, void* target, unsigned bytes,
                     Arrivals& arrivals) {
  copy_box(boxes, std::array{row, column}, target, bytes, arrivals);
}

template <int Count>
void lower_registers() {}
template <int Count>
void raise_registers() {}

void pin(auto& /*registers*/) {}

template <std::size_t Count>
void start_products(std::array<std::array<float, Count>, 2>& sums,
                    const std::array<std::array<std::uint32_t, 4>, 2>& a, const void* box,
                    int slice) {
  const executor::Warp first = executor::meet_warp({a[0][0], a[0][1], a[0][2], a[0][3]});
  const executor::Warp second = executor::meet_warp({a[1][0], a[1][1], a[1][2], a[1][3]});
  executor::unfinished().emplace_back([=, &sums] {
    executor::multiply_box<Bfloat16>(sums[0], first, static_cast<const std::byte*>(box), slice);
    executor::multiply_box<Bfloat16>(sums[1], second, static_cast<const std::byte*>(box), slice);
  });
}

template <class T>
void start_box_products(std::array<float, 128>& sums, const void* a, const void* b) {
  executor::unfinished().emplace_back([=, &sums] {
    executor::multiply_boxes<T>(sums, static_cast<const std::byte*>(a),
                                static_cast<const std::byte*>(b));
  });
}

/// Calls multiply(sums, lanes, slice) for each slice of a, when the products are waited for.
template <std::size_t Eights, std::size_t Slices>
void start_slices(std::array<std::array<float, 4>, Eights>& sums,
                  const std::array<std::array<std::uint32_t, 4>, Slices>& a, auto multiply) {
  std::vector<executor::Warp> slices;
  slices.reserve(Slices);
  for (const auto& own : a) {
    slices.push_back(executor::meet_warp({own[0], own[1], own[2], own[3]}));
  }
  executor::unfinished().emplace_back([slices = std::move(slices), multiply, &sums] {
    auto flat = std::bit_cast<std::array<float, 4 * Eights>>(sums);
    for (int slice = 0; slice < int{Slices}; ++slice) {
      multiply(flat, slices[slice], slice);
    }
    sums = std::bit_cast<std::array<std::array<float, 4>, Eights>>(flat);
  });
}

template <class T>
void start_row_products(std::array<std::array<float, 4>, 16>& sums, const auto& a,
                        const void* boxes) {
  sums = {};
  start_slices(sums, a, [=](std::span<float> flat, const executor::Warp& lanes, int slice) {
    executor::multiply_box<T>(
        flat, lanes, static_cast<const std::byte*>(boxes) + (slice / 4 * 128 * 128), slice % 4);
  });
}

template <class T>
void start_column_products(auto& sums, const auto& a, const void* boxes) {
  start_slices(sums, a, [=](std::span<float> flat, const executor::Warp& lanes, int slice) {
    executor::multiply_box<T>(flat, lanes, static_cast<const std::byte*>(boxes), slice, true);
  });
}

template <std::size_t Left, class Sums>
void await_products(Sums& /*sums*/) {
  for (auto& products = executor::unfinished(); products.size() > Left; products.pop_front()) {
    products.front()();
  }
}

using executor::meet_cluster;

template <class T>
const T* in_block(unsigned rank, const T* mine) {
  const auto place = reinterpret_cast<const std::byte*>(mine) - executor::requested_shared();
  return reinterpret_cast<const T*>(executor::requested_shared(rank) + place);
}

}  // namespace tensoryard::cuda::ptx
