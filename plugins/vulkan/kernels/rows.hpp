// Views of one shape, as the rows that rows.glsl reads, and the two ways to lay threads over them.
#pragma once

#include <tensoryard/sdk/walk.hpp>

#include "kernels/job.hpp"

namespace tensoryard::vulkan {

inline constexpr std::size_t most_views = 6;
inline constexpr int group_bits = 8;  // a workgroup has 256 threads
inline constexpr int piece_length = 4;

/// The first gives the shape. One that is absent, or a scalar, has the form 0.
using Views = std::array<sdk::View, most_views>;

/// A view's form is its dtype plus one of these, as line.glsl has them.
enum Access : std::uint16_t { strided = 0x100, repeated = 0x200, aligned = 0x300 };

struct Rows {
  std::int64_t count, width;
  std::array<Address, most_views> bases;
  std::array<std::int64_t, most_views> firsts, steps;
  std::int64_t axes;
  std::array<std::int64_t, TY_MAX_RANK> extents;
  std::array<std::array<std::int64_t, most_views>, TY_MAX_RANK> strides;
};

struct Layout {
  Rows rows;
  Constants forms;  ///< the first six

  /// Rows as long as all the views allow.
  static Layout merged(Views views);
  /// The rows of the last axis. A view that lacks that axis has one element to a row.
  static Layout along_last(Views views);

  /// For a view whose rows the shader moves by multiples of `stride`.
  void allow_jumps(std::size_t view, std::int64_t stride);

  /// The forms, and after them a shader's own constants.
  [[nodiscard]] Constants constants(std::initializer_list<std::uint32_t> own) const;
  [[nodiscard]] std::int64_t pieces() const { return sdk::ceil_div(rows.width, piece_length); }
};

/// The bits of the least power of two, up to a workgroup, that is at least `threads`.
int thread_bits(std::int64_t threads);

/// How sweep.glsl covers a layout.
struct Sweep {
  explicit Sweep(const Layout& layout);

  std::uint32_t turns;  ///< pieces to a thread
  std::int64_t lane_bits, spans, groups;
};

/// Launches a shader that is built on sweep.glsl. Its constants start at 7, and its parameters
/// after the rows and the sweep.
template <std::size_t Count = 0>
void sweep(Job& job, const Shader& shader, const Layout& layout,
           std::array<std::uint32_t, 2> constants = {}, std::array<std::int64_t, Count> own = {},
           Refusal refusal = {}) {
  const Sweep cover(layout);
  const struct {
    Rows rows;
    std::int64_t lane_bits, spans;
    std::array<std::int64_t, Count> own;
  } parameters{layout.rows, cover.lane_bits, cover.spans, own};
  job.launch(shader, layout.constants({cover.turns, constants[0], constants[1]}), parameters,
             cover.groups, refusal);
}

}  // namespace tensoryard::vulkan
