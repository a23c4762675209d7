// All that kernels see of the runtime, with no Vulkan header.
//
// A buffer's handle is its device address, so a view's `base()` is where a shader finds it.
#pragma once

#include <array>
#include <span>
#include <tensoryard/sdk/backend.hpp>
#include <tensoryard/sdk/call.hpp>

namespace tensoryard::vulkan {

using Address = std::uint64_t;

inline Address address_of(const void* place) { return reinterpret_cast<std::uintptr_t>(place); }

struct Range {
  Address first, end;
};

/// What differs among the devices that the plugin accepts.
struct Features {
  int least_subgroup, most_subgroup;  ///< a shader may get any size between
  int most_threads;                   ///< in a workgroup; at least 256
  int shared_bytes;
  bool has_f64;
  bool is_software;
  bool has_matrices;  ///< cooperative ones of 16 by 16 by 16, in bf16 and f16 with f32 sums
};

struct Shader {
  const char* name;
  std::span<const std::uint32_t> words;
};

/// Specialization constants, by id. Each set of them gives a pipeline, made on first use.
using Constants = std::array<std::uint32_t, 32>;

inline constexpr std::size_t most_parameter_bytes = 1024;

/// The error for the lowest position that a shader reports as bad, and the value there.
struct Refusal {
  sdk::Failure (*describe)(std::int64_t position, std::int64_t value, std::int64_t limit) = nullptr;
  std::int64_t limit = 0;
};

struct Dispatch {
  const Shader& shader;
  const Constants& constants;
  std::span<const std::byte> parameters;
  std::int64_t groups;
  Refusal refusal;
  std::span<const Range> read, written;  ///< it follows all earlier work that conflicts with these
  bool is_beside_last;                   ///< it has the last one's ranges, and may run beside it
};

std::shared_ptr<sdk::Backend> make_backend();

const Features& features_of(const sdk::Call& call);

/// The address of a copy of a table that never changes or ends. The first call makes it.
Address resident(const sdk::Call& call, std::span<const std::byte> table);

void queue(const sdk::Call& call, const Dispatch& dispatch);

}  // namespace tensoryard::vulkan
