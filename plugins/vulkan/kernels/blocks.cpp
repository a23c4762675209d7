#include "kernels/blocks.hpp"

#include <bit>
#include <tensoryard/formats/all.hpp>

#include "decoders.hpp"

namespace tensoryard::vulkan {
namespace {

using formats::Format;

constexpr std::size_t first_format_constant = 16;

/// Shown a block by the SDK's reader, it notes the grid that the format looks its points up in.
struct GridFinder : formats::OneBlock {
  std::span<const std::uint16_t>* grid;

  template <int Count>
  void look_up(const auto& table, std::array<Word, 8>& /*indices*/) const {
    *grid = table;
  }
};

struct Decoder {
  Format format;
  int number;
  std::span<const std::uint16_t> grid;
};

template <class Block>
Decoder decoder_for() {
  constexpr auto number = std::ranges::find(decoders, Block::format.name) - decoders.begin();
  static_assert(number < std::ssize(decoders), "a block format has no file in shaders/formats");
  static_assert(std::has_single_bit<unsigned>(Block::format.length / run_length));
  Decoder decoder{Block::format, number};
  const Block block{};
  formats::GroupOf<Block> group;
  Block::fields(block, 0,
                formats::FieldReader<Block::format.group, GridFinder>{group, {{}, &decoder.grid}});
  return decoder;
}

const Decoder& decoder_of(Dtype dtype) {
  static const auto all = [] {
    std::array<Decoder, decoders.size()> listed;
    formats::All::each([&]<class Block>() {
      const Decoder decoder = decoder_for<Block>();
      listed[decoder.number] = decoder;
    });
    return listed;
  }();
  return *std::ranges::find(all, dtype, [](const Decoder& each) { return each.format.dtype; });
}

/// Where each plane starts, and where the last one ends.
std::array<std::int64_t, 5> plane_starts(const TyStorage& storage) {
  constexpr std::int64_t alignment = 128;
  const Format& format = decoder_of(Dtype{storage.dtype}).format;
  const std::int64_t values = storage.matrices * storage.rows * storage.columns;
  const auto low_bits = static_cast<int>(std::bit_floor<unsigned>(format.code_bits));
  const std::array sizes{
      values / 8 * low_bits, values / 8 * (format.code_bits - low_bits),
      values / format.group * sdk::ceil_div(format.scale_bits + format.offset_bits, 8),
      values / format.span * (unit_bytes(format.unit) + (format.has_offset_unit() ? 2 : 0))};
  std::array<std::int64_t, 5> starts{};
  for (std::size_t plane = 0; plane < sizes.size(); ++plane) {
    starts[plane + 1] = starts[plane] + sdk::round_up(sizes[plane], alignment);
  }
  return starts;
}

}  // namespace

Blocks Blocks::of(const sdk::Call& call, sdk::View view) {
  if (!is_quantized(view.dtype())) {
    return {};
  }
  const Decoder& decoder = decoder_of(view.dtype());
  const Address base = address_of(view);
  const auto starts =
      view.is_packed() ? plane_starts(view.storage()) : std::array<std::int64_t, 5>{};
  return {.codes = base,
          .top_codes = base + starts[1],
          .factors = base + starts[2],
          .units = base + starts[3],
          .grid = decoder.grid.empty() ? 0 : resident(call, std::as_bytes(decoder.grid)),
          .codebook = decoder.format.codebook};
}

Constants with_format(Constants constants, sdk::View view) {
  // A dense operand's shader still declares what a format would size, so it gets those of q8_0.
  const bool is_dense = !is_quantized(view.dtype());
  const auto& [format, number, grid] = decoder_of(is_dense ? q8_0 : view.dtype());
  const std::array<int, 16> values{is_dense ? -1 : number,
                                   view.is_packed() ? 1 : 0,
                                   info(format.dtype).block_bytes,
                                   format.length,
                                   format.span,
                                   format.group,
                                   format.code_bits,
                                   format.zero_point,
                                   format.has_codebook() ? 1 : 0,
                                   static_cast<int>(format.unit),
                                   unit_bytes(format.unit),
                                   format.unit_shift,
                                   format.scale_bits,
                                   format.scale_zero,
                                   static_cast<int>(format.offset),
                                   format.offset_bits};
  std::ranges::copy(values, constants.begin() + first_format_constant);
  return constants;
}

bool has_two_levels(Dtype dtype) {
  const Format& format = decoder_of(dtype).format;
  return format.scale_bits + format.offset_bits > 0 || format.span > run_length;
}

std::int64_t packed_bytes(const TyStorage& storage) {
  const Dtype dtype{storage.dtype};
  return is_quantized(dtype) && decoder_of(dtype).format.reassembles ? plane_starts(storage).back()
                                                                     : 0;
}

}  // namespace tensoryard::vulkan
