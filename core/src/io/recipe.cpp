#include "io/recipe.hpp"

#include <fnmatch.h>

#include "io/formats.hpp"
#include "io/metadata.hpp"
#include "runtime/errors.hpp"
#include "tensor/layout.hpp"

namespace tensoryard::internal {
namespace {

/// Matrices that llama.cpp does not use in a plain product, or that steer all the others.
constexpr std::array<std::pair<const char*, const char*>, 14> delicate_weights{{
    {"*_norm.weight", "a norm"},
    {"*ffn_gate_inp*", "a router of experts"},
    {"*position_embd*", "a table of positions"},
    {"*pos_embd*", "a table of positions"},
    {"*attn_rel_b*", "a table of positions"},
    {"token_types.weight", "a table of token types"},
    {"*conv[0-9_]*", "a convolution"},
    {"*[._]conv.weight", "a convolution"},
    {"*patch_embd*", "a convolution"},
    {"*time_mix_[wvag][0-2].weight", "a small mixing matrix"},
    {"*time_mix_decay*", "a small mixing matrix"},
    {"*time_mix_first*", "a small mixing matrix"},
    {"*time_mix_lerp*", "a small mixing matrix"},
    {"*altup*", "a small mixing matrix"},
}};

/// general.file_type of a model that is mostly in one dtype. Of the mixes that llama.cpp makes from
/// a K format, the small one is nearest to that.
constexpr std::array<std::pair<std::string_view, std::uint32_t>, 28> file_types{{
    {"f32", 0},      {"f16", 1},     {"q4_0", 2},     {"q4_1", 3},   {"q8_0", 7},    {"q5_0", 8},
    {"q5_1", 9},     {"q2_k", 10},   {"q3_k", 11},    {"q4_k", 14},  {"q5_k", 16},   {"q6_k", 18},
    {"iq2_xxs", 19}, {"iq2_xs", 20}, {"iq3_xxs", 23}, {"iq1_s", 24}, {"iq4_nl", 25}, {"iq3_s", 26},
    {"iq2_s", 28},   {"iq4_xs", 30}, {"iq1_m", 31},   {"bf16", 32},  {"tq1_0", 36},  {"tq2_0", 37},
    {"mxfp4", 38},   {"nvfp4", 39},  {"q1_0", 40},    {"q2_0", 41},
}};

bool matches(const std::string& name, const char* pattern) {
  return fnmatch(pattern, name.c_str(), 0) == 0;
}

std::int64_t row_length(const Shape& shape) {
  return shape.rank() > 0 ? shape[shape.rank() - 1] : 1;
}

bool is_vector(const Shape& shape) { return checked_count(shape) == row_length(shape); }

bool holds(FileFormat format, Dtype dtype) {
  return format == FileFormat::gguf ? gguf_holds(dtype) : !is_quantized(dtype);
}

/// The dtype itself if the format has it, or else the narrowest one that has all its values.
Dtype stored_as(FileFormat format, Dtype dtype) {
  if (holds(format, dtype)) {
    return dtype;
  }
  switch (dtype) {
    case boolean: return i8;
    case u8: return i16;
    case u32: return i64;
    case f8_e5m2: return f16;
    default: return f32;
  }
}

void check_options(const File& source, FileFormat format, const ConvertOptions& options) {
  const Dtype dtype = options.dtype.value_or(f32);
  if (!is_known(dtype) || !(is_float(dtype) || is_quantized(dtype))) {
    fail(ErrorCode::argument, "the dtype must be a float or a block format, such as bf16 or q4_k");
  }
  if (!holds(format, dtype)) {
    fail(ErrorCode::argument, "{} cannot hold {}{}",
         format == FileFormat::gguf ? "GGUF" : "safetensors", dtype,
         gguf_holds(dtype) ? "; write a .gguf file" : "");
  }
  for (const std::string& pattern : options.keep) {
    if (std::ranges::none_of(source.entries(), [&](const FileEntry& entry) {
          return matches(entry.name, pattern.c_str());
        })) {
      fail(ErrorCode::argument, "no tensor to keep matches '{}'; a pattern must match a whole name",
           pattern);
    }
  }
}

/// Empty if the tensor should get the dtype.
std::string why_keep(const Conversion& tensor, Dtype dtype, const ConvertOptions& options,
                     bool is_for_llama_cpp) {
  const auto is_named = [&](const std::string& pattern) {
    return matches(tensor.name, pattern.c_str());
  };
  if (!is_float(tensor.from) && !is_quantized(tensor.from)) {
    return "no float";
  }
  if (std::ranges::any_of(options.keep, is_named)) {
    return "asked for";
  }
  // llama.cpp aborts on most of these in anything but f32.
  const bool spares_small_ones = is_for_llama_cpp && dtype != f32;
  if ((is_quantized(dtype) || spares_small_ones) && is_vector(tensor.shape)) {
    return tensor.shape.rank() > 0 ? "a vector" : "a scalar";
  }
  const std::int64_t length = row_length(tensor.shape);
  if (length % info(dtype).block_length != 0) {
    return fmt::format("rows of {}, in blocks of {}", length, info(dtype).block_length);
  }
  if (spares_small_ones) {
    for (const auto& [pattern, what] : delicate_weights) {
      if (is_named(pattern)) {
        return what;
      }
    }
  }
  return spares_small_ones && !tensor.name.ends_with("weight") ? "no weight" : "";
}

/// Rewrites the keys that describe the tensors' dtypes.
void describe_dtypes(Metadata& metadata, const std::vector<Conversion>& tensors) {
  std::map<Dtype, std::int64_t> elements;
  bool changes = false;
  bool quantizes = false;
  for (const Conversion& tensor : tensors) {
    elements[tensor.to] += checked_count(tensor.shape);
    changes |= tensor.to != tensor.from;
    quantizes |= tensor.to != tensor.from && is_quantized(tensor.to);
  }
  if (quantizes) {
    std::erase_if(metadata,
                  [](const auto& item) { return item.first.starts_with("quantize.imatrix."); });
    metadata["general.quantization_version"] = {std::uint32_t{2}};
  }
  if (changes && (metadata.erase("general.file_type") != 0 || quantizes)) {
    const Dtype most =
        std::ranges::max_element(elements, {}, [](const auto& item) { return item.second; })->first;
    for (const auto& [dtype, file_type] : file_types) {
      if (dtype == name(most)) {
        metadata["general.file_type"] = {file_type};
      }
    }
  }
}

}  // namespace

Recipe recipe_for(const File& source, FileFormat format, const ConvertOptions& options) {
  check_options(source, format, options);
  Recipe recipe{.metadata = source.metadata()};
  restore_types(recipe.metadata);
  const bool is_for_llama_cpp =
      format == FileFormat::gguf && recipe.metadata.contains("general.architecture");
  for (const FileEntry& entry : source.entries()) {
    if (!entry.dtype) {
      fail(ErrorCode::dtype, "tensor '{}' of the source is of {}, which is not supported",
           entry.name, entry.type);
    }
    Conversion tensor{entry.name, entry.shape, *entry.dtype, options.dtype.value_or(*entry.dtype)};
    if (tensor.to != tensor.from) {
      tensor.why_kept = why_keep(tensor, tensor.to, options, is_for_llama_cpp);
    }
    tensor.to = stored_as(format, tensor.why_kept.empty() ? tensor.to : tensor.from);
    if (is_for_llama_cpp && source.format() == FileFormat::safetensors && is_vector(tensor.shape) &&
        (tensor.to == f16 || tensor.to == bf16)) {
      tensor.to = f32;  // as it was before it went into safetensors
    }
    recipe.tensors.push_back(std::move(tensor));
  }
  describe_dtypes(recipe.metadata, recipe.tensors);
  if (format == FileFormat::safetensors) {
    record_types(recipe.metadata);
  }
  return recipe;
}

}  // namespace tensoryard::internal
