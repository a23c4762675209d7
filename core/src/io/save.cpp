#include "io/save.hpp"

#include <tensoryard/ops.hpp>

#include "io/draft.hpp"
#include "runtime/config.hpp"
#include "runtime/device_state.hpp"
#include "runtime/errors.hpp"
#include "tensor/layout.hpp"
#include "tensor/packing.hpp"

namespace tensoryard {
namespace internal {
namespace {

namespace fs = std::filesystem;

/// The tensor's bytes in row-major order, on the host.
Tensor stored_form(const Tensor& tensor) {
  const Tensor plain = unpacked(tensor);
  const Tensor dense = is_quantized(plain.dtype()) ? plain.bytes() : plain;
  return dense.to(Access::device(host_of(device_of(dense)))).contiguous();
}

void check_entries(const std::vector<FileEntry>& entries) {
  std::int64_t bytes = 0;
  for (const FileEntry& entry : entries) {
    if (const Dtype dtype = entry.dtype.value_or(u8); is_quantized(dtype) && !gguf_holds(dtype)) {
      fail(ErrorCode::dtype,
           "'{}' is {}{}, which neither GGUF nor safetensors can hold; dequantize it, or save what "
           "it was made from",
           entry.name, dtype, entry.shape);
    }
    bytes += entry.bytes;
    if (bytes > largest_offset) {
      fail(ErrorCode::file, "its tensors take more than 2^61 bytes");
    }
  }
}

void write_tensors(const fs::path& path, const NamedTensors& tensors, const Metadata& metadata) {
  std::map<std::string_view, const Tensor*> by_name;
  std::vector<FileEntry> entries;
  for (const auto& [name, tensor] : tensors) {
    if (!by_name.emplace(name, &tensor).second) {
      fail(ErrorCode::argument, "two tensors are named '{}'", name);
    }
    if (is_quantized(tensor.dtype()) && (layout_of(raw(tensor)) & TY_UNIT_STRIDE) == 0) {
      fail(ErrorCode::shape, "'{}' is a view of {} that cuts through blocks; dequantize it first",
           name, tensor);
    }
    entries.push_back(entry_to_write(name, tensor.dtype(), tensor.shape()));
  }
  write_file(path, std::move(entries), metadata,
             [&](const std::string& name, const Append& append) {
               append(stored_form(*by_name.at(name)));
             });
}

}  // namespace

FileFormat format_to_write(const fs::path& path) {
  const std::string extension = normalized(path.extension().string());
  if (extension != ".gguf" && extension != ".safetensors") {
    fail(ErrorCode::argument, "the name must end in .gguf or .safetensors");
  }
  return extension == ".gguf" ? FileFormat::gguf : FileFormat::safetensors;
}

FileEntry entry_to_write(std::string name, Dtype dtype, const Shape& shape) {
  return {.name = std::move(name),
          .dtype = dtype,
          .type = std::string(info(dtype).name),
          .shape = shape,
          .bytes = byte_size(dtype, checked_count(shape))};
}

void write_file(const fs::path& path, std::vector<FileEntry> entries, const Metadata& metadata,
                const std::function<void(const std::string& name, const Append&)>& supply) {
  const bool is_gguf = format_to_write(path) == FileFormat::gguf;
  check_entries(entries);
  if (!is_gguf) {  // it allows no padding, so only this order aligns them all
    std::ranges::stable_sort(entries, std::greater{}, [](const FileEntry& entry) {
      return info(entry.dtype.value_or(u8)).block_bytes;
    });
  }
  const EncodedHeader header = (is_gguf ? encode_gguf : encode_safetensors)(entries, metadata);
  const Bytes header_bytes = std::as_bytes(std::span(header.bytes));
  in_context("it could not be read back",
             [&] { (is_gguf ? read_gguf : read_safetensors)(header_bytes); });
  const std::vector<std::byte> padding(header.alignment);
  std::int64_t size = std::ssize(header.bytes);
  for (const FileEntry& entry : entries) {
    size += sdk::round_up(entry.bytes, header.alignment);
  }
  Draft draft(path, size);
  draft.append(header_bytes);
  const Append append = [&](const Tensor& piece) {
    draft.append({static_cast<const std::byte*>(piece.data()),
                  static_cast<std::size_t>(byte_size(piece.dtype(), piece.count()))});
  };
  for (const FileEntry& entry : entries) {
    supply(entry.name, append);
    draft.append(Bytes(padding).first(sdk::round_up(entry.bytes, header.alignment) - entry.bytes));
  }
  draft.commit();
}

}  // namespace internal

void save(const std::filesystem::path& path, const NamedTensors& tensors,
          const Metadata& metadata) {
  internal::in_context(path.string(), [&] { internal::write_tensors(path, tensors, metadata); });
}

}  // namespace tensoryard
