// Converting a model's data, a piece at a time. Each piece of the source is let go once it is
// written, so memory does not grow with the model.
#include <cfloat>
#include <cmath>
#include <tensoryard/ops.hpp>

#include "io/recipe.hpp"
#include "io/save.hpp"
#include "runtime/errors.hpp"
#include "tensor/mapped_pages.hpp"

namespace tensoryard {
namespace internal {
namespace {

namespace fs = std::filesystem;

/// In elements: whole blocks in every format, and enough to keep many threads busy.
constexpr std::int64_t piece_length = 1 << 21;

/// A cast would saturate, or give infinity, and say nothing.
void check_range(const Tensor& values, Dtype target) {
  // Of the floats, in the order of their codes.
  constexpr std::array<double, 6> largest{448, 57344, 65504, 0x1.fep127, FLT_MAX, DBL_MAX};
  const auto largest_of = [&](Dtype dtype) {
    return largest.at(static_cast<TyDtype>(dtype) - TY_F8_E4M3);
  };
  const double limit = largest_of(target);
  if (largest_of(values.dtype()) <= limit || max(abs(values)).item<double>() <= limit) {
    return;
  }
  for (const double value : values.to_vector<double>()) {
    if (std::abs(value) > limit && (std::isfinite(value) || target == f8_e4m3)) {
      fail(ErrorCode::data,
           "it holds {}, which is too large for {}; keep it, or pick another dtype", value, target);
    }
  }
}

Tensor quantized(const Tensor& values, Dtype format) {
  try {
    return quantize(values, {.dtype = format});
  } catch (const Error& error) {
    if (error.code() != ErrorCode::data) {
      throw;
    }
    // The op's own text counts rows within this piece.
    fail(ErrorCode::data,
         "it holds NaN, infinity or a value too large for the scales of {}; keep it, or pick "
         "another dtype",
         format);
  }
}

Tensor converted(const Tensor& piece, Dtype dtype) {
  if (piece.dtype() == dtype) {
    return piece;
  }
  const Tensor values = is_quantized(piece.dtype()) ? dequantize(piece) : piece;
  if (is_quantized(dtype)) {
    return quantized(values, dtype);
  }
  if (is_float(dtype)) {
    check_range(values, dtype);
  }
  return values.dtype() == dtype ? values : cast(values, {.dtype = dtype});
}

void refuse_to_replace(const File& source, const fs::path& path) {
  for (const fs::path& part : source.parts()) {
    if (std::error_code ignored; fs::equivalent(part, path, ignored)) {
      fail(ErrorCode::argument, "writing it would replace the source; pick another name");
    }
  }
}

void follow(const Recipe& recipe, const File& source, const fs::path& path,
            const ConvertOptions& options) {
  std::vector<FileEntry> entries;
  std::map<std::string_view, Dtype> dtypes;
  for (const Conversion& tensor : recipe.tensors) {
    entries.push_back(entry_to_write(tensor.name, tensor.to, tensor.shape));
    dtypes.emplace(tensor.name, tensor.to);
  }
  std::int64_t done = 0;
  std::int64_t total = 0;
  for (const FileEntry& entry : source.entries()) {
    total += entry.bytes;
  }
  write_file(path, std::move(entries), recipe.metadata,
             [&](const std::string& name, const Append& append) {
               const Tensor tensor = source.at(name);
               const Tensor all = tensor.reshape({tensor.count()});
               for (std::int64_t first = 0; first < all.count(); first += piece_length) {
                 const Tensor piece = all.slice(0, {first, first + piece_length});
                 append(in_context(fmt::format("tensor '{}'", name),
                                   [&] { return converted(piece, dtypes.at(name)); }));
                 evict_mapped_pages(piece);
                 done += byte_size(piece.dtype(), piece.count());
                 if (done == total) {
                   source.check_unchanged();
                 }
                 if (options.progress) {
                   options.progress(done, total);
                 }
               }
             });
}

}  // namespace
}  // namespace internal

std::vector<Conversion> convert(const File& source, const std::filesystem::path& path,
                                const ConvertOptions& options) {
  using namespace internal;
  return in_context(path.string(), [&] {
    refuse_to_replace(source, path);
    Recipe recipe = recipe_for(source, format_to_write(path), options);
    if (const Dtype dtype = options.dtype.value_or(f32); is_quantized(dtype)) {
      // Only `quantize` knows which formats it refuses.
      quantize(zeros({info(dtype).block_length}, f32, source.device()), {.dtype = dtype});
    }
    follow(recipe, source, path, options);
    return std::move(recipe.tensors);
  });
}

}  // namespace tensoryard
