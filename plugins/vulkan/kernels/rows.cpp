#include "kernels/rows.hpp"

#include <bit>

namespace tensoryard::vulkan {
namespace {

using Walk = sdk::Walk<most_views>;
using Offsets = Walk::Offsets;

Access access_of(const Rows& rows, std::size_t view, Dtype dtype) {
  if (rows.steps[view] == 0 || rows.width == 1) {
    return view == 0 ? strided : repeated;
  }
  std::int64_t starts = rows.firsts[view];
  for (int axis = 0; axis < rows.axes; ++axis) {
    starts |= rows.strides[axis][view];
  }
  const bool is_aligned = !is_quantized(dtype) && starts % piece_length == 0 &&
                          rows.bases[view] % std::min(16L, byte_size(dtype, piece_length)) == 0;
  return rows.steps[view] == 1 && is_aligned ? aligned : strided;
}

/// The axes of `walk` from `first_axis` on count the rows.
Layout layout_of(const Views& views, const Walk& walk, int first_axis, std::int64_t width,
                 const Offsets& steps) {
  Layout layout{.rows = {.count = 1, .width = width, .steps = steps, .axes = 1, .extents = {1}}};
  Rows& rows = layout.rows;
  for (int axis = first_axis; axis < walk.axes(); ++axis) {
    rows.axes = axis - first_axis + 1;
    rows.count *= rows.extents[rows.axes - 1] = walk.extent(axis);
    rows.strides[rows.axes - 1] = walk.strides(axis);
  }
  for (std::size_t view = 0; view < most_views; ++view) {
    if (views[view]) {
      const Dtype dtype = views[view].dtype();
      rows.bases[view] = address_of(views[view]);
      rows.firsts[view] = views[view].offset();
      layout.forms[view] = static_cast<std::uint32_t>(dtype) | access_of(rows, view, dtype);
    }
  }
  return layout;
}

void drop_scalars(Views& views) {
  std::ranges::replace_if(
      views, [](sdk::View view) { return view && view.is_scalar(); }, sdk::View());
}

}  // namespace

Layout Layout::merged(Views views) {
  drop_scalars(views);
  const Walk walk(views);
  return layout_of(views, walk, 1, walk.row_length(), walk.steps());
}

Layout Layout::along_last(Views views) {
  drop_scalars(views);
  const int rank = views[0].rank();
  Offsets steps{};
  std::ranges::transform(views, steps.begin(), [&](sdk::View view) {
    return view && rank > 0 && view.rank() == rank ? view.stride(-1) : 0;
  });
  const TyTensor starts = views[0].without_last();
  Views outer = views;
  outer[0] = starts;
  return layout_of(views, Walk(outer), 0, rank > 0 ? views[0].extent(-1) : 1, steps);
}

void Layout::allow_jumps(std::size_t view, std::int64_t stride) {
  if ((forms[view] & aligned) == aligned && stride % piece_length != 0) {
    forms[view] += strided - aligned;
  }
}

Constants Layout::constants(std::initializer_list<std::uint32_t> own) const {
  Constants all = forms;
  std::ranges::copy(own, all.begin() + most_views);
  return all;
}

int thread_bits(std::int64_t threads) {
  return std::min<int>(group_bits, std::bit_width<std::uint64_t>(std::max(threads, 1L) - 1));
}

// Several pieces to a thread keep enough reads on their way to fill the memory's bandwidth, once
// there are threads enough to fill the device.
Sweep::Sweep(const Layout& layout) {
  constexpr std::int64_t many = 1 << 18;
  const std::int64_t pieces = layout.pieces();
  turns = pieces >= 32 && pieces * layout.rows.count >= many ? 4 : 1;
  lane_bits = thread_bits(sdk::ceil_div(pieces, turns));
  spans = sdk::ceil_div(pieces, std::int64_t{turns} << lane_bits);
  groups = spans * sdk::ceil_div(layout.rows.count, 1 << (group_bits - lane_bits));
}

}  // namespace tensoryard::vulkan
