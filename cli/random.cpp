#include "random.hpp"

#include <cmath>
#include <numeric>
#include <random>

namespace tensoryard::cli {
namespace {

template <class Distribution>
Tensor draw(const Shape& shape, Distribution distribution, const Device& host, unsigned seed) {
  using T = Distribution::result_type;
  std::mt19937 generator(seed);
  Tensor tensor = empty(shape, sdk::dtype_of<T>, host);
  std::generate_n(static_cast<T*>(tensor.mutable_data()), tensor.count(),
                  [&] { return distribution(generator); });
  return tensor;
}

Tensor draw_integers(const Shape& shape, Dtype dtype, std::int64_t low, std::int64_t high,
                     const Device& host, unsigned seed) {
  return cast(draw(shape, std::uniform_int_distribution(low, high), host, seed), {.dtype = dtype});
}

/// Overwrites a group's unit, wherever its bits lie, and brings any zero point among the codes.
template <int Length>
struct UnitWriter : formats::FieldReader<Length> {
  std::uint32_t wanted;
  int code_bits;

  void offset(std::uint8_t& stored, formats::Bits /*bits*/) { stored &= (1U << code_bits) - 1; }

  template <class T>
  void unit(T& stored, formats::Bits bits = {8 * sizeof(T)}) {
    const std::uint32_t others = this->read(stored) & ~bits.write(~0U);
    const std::uint32_t all = others | bits.write(wanted);
    stored = sdk::load<T>(&all);
  }
};

/// For formats with no quantizer: any bytes, with units that make the values about 1 in size.
template <class Block>
void draw_blocks(std::span<Block> blocks, unsigned seed) {
  constexpr formats::Format format = Block::format;
  std::mt19937 generator(seed);
  std::ranges::generate(std::as_writable_bytes(blocks),
                        [&] { return static_cast<std::byte>(generator()); });
  const int typical_level =
      format.has_codebook() ? std::ranges::max(format.codebook) : 1 << format.code_bits;
  const float typical_unit =
      std::ldexp(2.0F, format.unit_shift - std::max(0, format.scale_bits - 1)) /
      static_cast<float>(typical_level);
  std::uniform_real_distribution<float> units(typical_unit / 2, typical_unit * 1.5F);
  for (Block& block : blocks) {
    for (int index = 0; index < format.groups(); index += format.span / format.group) {
      formats::GroupOf<Block> unused;
      Block::fields(
          block, index,
          UnitWriter<format.group>{
              {unused}, formats::unit_bits<format.unit>(units(generator)), format.code_bits});
    }
  }
}

/// For a plugin's format with no quantizer. Only its `dequantize` row knows the layout, so this
/// decodes many blocks of any bytes, and draws from those whose values are nearest 1 in size.
Tensor draw_opaque_blocks(const Shape& shape, Dtype dtype, const Device& host, unsigned seed) {
  const std::int64_t length = info(dtype).block_length;
  const std::int64_t tries = std::max<std::int64_t>(256, 65536 / length);
  const Tensor bytes = draw_integers({tries, info(dtype).block_bytes}, u8, 0, 255, host, seed);
  const Tensor blocks = borrow(bytes.mutable_data(), {tries, length}, dtype, host);
  const Tensor sizes = abs(log(mean(square(blocks), {.axis = 1, .dtype = f64})));
  std::vector<double> oddness = sizes.to_vector<double>();
  std::ranges::replace_if(oddness, [](double value) { return std::isnan(value); }, HUGE_VAL);
  std::vector<std::int64_t> best(tries);
  std::ranges::iota(best, 0);
  std::ranges::stable_sort(best, {}, [&](std::int64_t index) { return oddness[index]; });

  Tensor result = empty(shape, dtype, host);
  const Tensor picks = random_ids({result.count() / length}, i64, tries / 64, host, seed);
  const Tensor drawn = embedding(bytes, gather(from_host(best, {tries}, host), picks, {.axis = 0}));
  std::copy_n(static_cast<const std::byte*>(drawn.data()), drawn.count(),
              static_cast<std::byte*>(result.mutable_data()));
  return result;
}

bool has_quantizer(Dtype dtype, const Device& host) {
  try {
    explain("quantize", {empty({info(dtype).block_length}, f32, host)}, {{"dtype", dtype}});
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Tensor random_tensor(const Shape& shape, Dtype dtype, const Device& host, unsigned seed) {
  if (dtype == boolean || is_integer(dtype)) {
    const bool is_signed = dtype != boolean && dtype != u8 && dtype != u32;
    return draw_integers(shape, dtype, is_signed ? -9 : 0, dtype == boolean ? 1 : 9, host, seed);
  }
  if (is_added(dtype) && !has_quantizer(dtype, host)) {
    return draw_opaque_blocks(shape, dtype, host, seed);
  }
  if (is_quantized(dtype) && !info(dtype).quantizes) {
    Tensor blocks = empty(shape, dtype, host);
    formats::visit_format(dtype, [&]<class Block>() {
      if constexpr (!Block::format.quantizes) {
        draw_blocks<Block>({static_cast<Block*>(blocks.mutable_data()),
                            static_cast<std::size_t>(blocks.count() / Block::format.length)},
                           seed);
      }
    });
    return blocks;
  }
  Tensor normal = draw(shape, std::normal_distribution<float>(), host, seed);
  if (dtype == f32) {
    return normal;
  }
  return is_quantized(dtype) ? quantize(normal, {.dtype = dtype}) : cast(normal, {.dtype = dtype});
}

Tensor random_ids(const Shape& shape, Dtype dtype, std::int64_t rows, const Device& host,
                  unsigned seed) {
  return draw_integers(shape, dtype, 0, std::max<std::int64_t>(rows, 1) - 1, host, seed);
}

Tensor Samples::make(const Shape& shape, Dtype dtype, std::optional<std::int64_t> rows,
                     unsigned seed, const Device& device) {
  constexpr std::int64_t most_bytes = 64 << 20;
  const Key key(to_string(shape), dtype, rows, seed);
  auto found = kept_.find(key);
  if (found == kept_.end()) {
    const Tensor drawn = rows && is_integer(dtype)
                             ? random_ids(shape, dtype, *rows, runtime_.cpu(), seed)
                             : random_tensor(shape, dtype, runtime_.cpu(), seed);
    const std::int64_t bytes = byte_size(dtype, drawn.count());
    if (bytes > most_bytes) {
      return drawn.to(device);
    }
    kept_bytes_ += bytes;
    if (kept_bytes_ > most_bytes) {
      kept_.clear();
      kept_bytes_ = bytes;
    }
    found = kept_.emplace(key, drawn).first;
  }
  const Tensor& kept = found->second;
  return from_bytes({static_cast<const std::byte*>(kept.data()),
                     static_cast<std::size_t>(byte_size(dtype, kept.count()))},
                    shape, dtype, device);
}

}  // namespace tensoryard::cli
