// GGUF and safetensors files.
#pragma once

#include <filesystem>
#include <map>
#include <tensoryard/tensor.hpp>
#include <utility>
#include <variant>

namespace tensoryard {

/// A metadata value, in the type that the file gives it. Safetensors has only strings.
struct TY_API MetadataValue {
  template <class... Ts>
  using ValuesAndArrays = std::variant<Ts..., std::vector<Ts>..., std::vector<MetadataValue>>;

  ValuesAndArrays<std::uint8_t, std::int8_t, std::uint16_t, std::int16_t, std::uint32_t,
                  std::int32_t, float, bool, std::string, std::uint64_t, std::int64_t, double>
      value;

  /// The value if it is a T, or a number that a T can hold.
  template <class T>
  [[nodiscard]] std::optional<T> as() const {
    return std::visit(
        []<class Stored>(const Stored& stored) -> std::optional<T> {
          if constexpr (std::is_same_v<Stored, T>) {
            return stored;
          } else if constexpr (is_number<Stored> && std::floating_point<T>) {
            return static_cast<T>(stored);
          } else if constexpr (is_number<Stored> && is_number<T> && std::integral<Stored>) {
            return std::in_range<T>(stored) ? std::optional(static_cast<T>(stored)) : std::nullopt;
          } else {
            return std::nullopt;
          }
        },
        value);
  }

  /// As JSON, with arrays cut to `most` elements. Bytes that are not UTF-8 become U+FFFD, and
  /// numbers that JSON lacks become "nan", "inf" and "-inf".
  [[nodiscard]] std::string to_json(std::size_t most = SIZE_MAX) const;

  friend bool operator==(const MetadataValue&, const MetadataValue&) = default;

 private:
  template <class T>
  static constexpr bool is_number = std::is_arithmetic_v<T> && !std::is_same_v<T, bool>;
};

using Metadata = std::map<std::string, MetadataValue, std::less<>>;

enum class FileFormat : std::uint8_t { gguf, safetensors };

/// A tensor as its file lists it.
struct FileEntry {
  std::string name;
  std::optional<Dtype> dtype;  ///< none if the library does not know the type
  std::string type;            ///< the dtype's name, or the file's own word for an unknown one
  Shape shape;
  int part = 0;             ///< an index into File::parts()
  std::int64_t offset = 0;  ///< from the start of that part
  std::int64_t bytes = 0;   ///< 0 if the file does not say and the type is unknown
};

/// A mapped file, or all the parts of a split model, from Runtime::open. Its tensors are read-only,
/// and keep the mapping alive.
class TY_API File {
 public:
  [[nodiscard]] FileFormat format() const;
  /// The host, where its tensors are.
  [[nodiscard]] const Device& device() const { return host_; }
  /// The files that hold it, in order.
  [[nodiscard]] std::vector<std::filesystem::path> parts() const;
  /// Of all parts, where an earlier one wins. The keys that number the parts are left out.
  [[nodiscard]] const Metadata& metadata() const;
  /// In the order of their data.
  [[nodiscard]] const std::vector<FileEntry>& entries() const;
  [[nodiscard]] bool contains(std::string_view name) const;
  [[nodiscard]] Tensor at(std::string_view name) const;
  /// Throws if a part has been written to in place since it was opened, as `at` does for its own.
  void check_unchanged() const;

  /// The metadata value `key`, which must be there and fit a T.
  template <class T>
  [[nodiscard]] T get(std::string_view key) const {
    std::optional<T> value = find(key).template as<T>();
    if (!value) {
      refuse_type(key);
    }
    return *std::move(value);
  }

 private:
  friend class Runtime;
  struct State;

  File(const std::filesystem::path& path, Device host);
  [[nodiscard]] const MetadataValue& find(std::string_view key) const;
  [[noreturn]] void refuse_type(std::string_view key) const;

  std::shared_ptr<const State> state_;
  Device host_;
};

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

/// Writes any views on any devices to a .gguf or .safetensors file, which appears only when whole.
/// Safetensors gets metadata other than strings as JSON text.
TY_API void save(const std::filesystem::path& path, const NamedTensors& tensors,
                 const Metadata& metadata = {});

struct ConvertOptions {
  std::optional<Dtype> dtype;     ///< a float or a block format; each tensor's own if not given
  std::vector<std::string> keep;  ///< shell patterns, for the names of tensors to leave as they are
  /// Called with the source's bytes done so far, and in all. If it throws, nothing is written.
  std::function<void(std::int64_t done, std::int64_t total)> progress;
};

/// What became of one tensor.
struct Conversion {
  std::string name;
  Shape shape;
  Dtype from;
  Dtype to;
  std::string why_kept;  ///< why it did not get the dtype asked for; empty if it did
};

/// Writes all of `source` to another file as `save` does, a few megabytes at a time, on the host.
/// docs/files.md gives the rules.
TY_API std::vector<Conversion> convert(const File& source, const std::filesystem::path& path,
                                       const ConvertOptions& options = {});

}  // namespace tensoryard
