// Writing a file, so that it appears whole or not at all.
#include <unistd.h>

#include <cstdio>
#include <random>
#include <set>
#include <tensoryard/ops.hpp>

#include "io/formats.hpp"
#include "runtime/config.hpp"
#include "runtime/device_state.hpp"
#include "runtime/errors.hpp"
#include "tensor/layout.hpp"
#include "tensor/packing.hpp"

namespace tensoryard {
namespace internal {
namespace {

namespace fs = std::filesystem;

/// A file beside its target, which takes the target's place on `commit`, or else is removed.
class Draft {
 public:
  explicit Draft(fs::path target)
      : target_(std::move(target)),
        path_(target_.parent_path() /
              fmt::format(".tensoryard-{:08x}.partial", std::random_device()())),
        file_(std::fopen(path_.c_str(), "wbxe"), std::fclose) {
    check(file_ != nullptr);
    std::error_code is_new;
    if (const fs::file_status old = fs::status(target_, is_new); !is_new) {
      fs::permissions(path_, old.permissions(), is_new);
    }
  }
  ~Draft() { unlink(path_.c_str()); }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  void write(const void* data, std::size_t bytes) {
    check(bytes == 0 || std::fwrite(data, 1, bytes, file_.get()) == bytes);
  }

  void commit() {
    check(std::fflush(file_.get()) == 0 && fsync(fileno(file_.get())) == 0);
    check(std::rename(path_.c_str(), target_.c_str()) == 0);
  }

 private:
  static void check(bool succeeded) {
    if (!succeeded) {
      fail(ErrorCode::file, "cannot write it: {}", std::generic_category().message(errno));
    }
  }

  fs::path target_;
  fs::path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

/// The tensor's bytes in row-major order, on the host.
Tensor stored_form(const Tensor& tensor) {
  const Tensor plain = unpacked(tensor);
  const Tensor dense = is_quantized(plain.dtype()) ? plain.bytes() : plain;
  return dense.to(Access::device(host_of(device_of(dense)))).contiguous();
}

void check_tensors(const NamedTensors& tensors) {
  std::set<std::string_view> names;
  for (const auto& [name, tensor] : tensors) {
    if (!names.insert(name).second) {
      fail(ErrorCode::argument, "two tensors are named '{}'", name);
    }
    if (is_quantized(tensor.dtype()) && (layout_of(raw(tensor)) & TY_UNIT_STRIDE) == 0) {
      fail(ErrorCode::shape, "'{}' is a view of {} that cuts through blocks; dequantize it first",
           name, tensor);
    }
  }
}

void write_file(const fs::path& path, NamedTensors tensors, const Metadata& metadata) {
  const std::string extension = normalized(path.extension().string());
  if (extension != ".gguf" && extension != ".safetensors") {
    fail(ErrorCode::argument, "the name must end in .gguf or .safetensors");
  }
  check_tensors(tensors);
  if (extension == ".safetensors") {  // it allows no padding, so only this order aligns them all
    std::ranges::stable_sort(tensors, std::greater{}, [](const auto& named) {
      return info(named.second.dtype()).block_bytes;
    });
  }
  const EncodedHeader header =
      (extension == ".gguf" ? encode_gguf : encode_safetensors)(tensors, metadata);
  const std::string padding(header.alignment, '\0');
  Draft draft(path);
  draft.write(header.bytes.data(), header.bytes.size());
  for (const auto& [name, tensor] : tensors) {
    const Tensor stored = stored_form(tensor);
    const std::int64_t bytes = byte_size(stored.dtype(), stored.count());
    draft.write(stored.data(), bytes);
    draft.write(padding.data(), sdk::round_up(bytes, header.alignment) - bytes);
  }
  draft.commit();
}

}  // namespace
}  // namespace internal

void save(const std::filesystem::path& path, const NamedTensors& tensors,
          const Metadata& metadata) {
  try {
    internal::write_file(path, tensors, metadata);
  } catch (const Error& error) {
    internal::fail(error.code(), "{}: {}", path.string(), error.what());
  }
}

}  // namespace tensoryard
