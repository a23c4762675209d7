// GGUF, versions 2 and 3, little-endian: a header of typed metadata and tensor entries, then
// aligned data. An entry lists its extents innermost first.
#include <sys/mman.h>

#include <bit>

#include "io/formats.hpp"
#include "runtime/errors.hpp"

namespace tensoryard::internal {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::uint32_t array_type = 9;
constexpr int most_axes = 4;

constexpr std::array<std::pair<std::uint32_t, Dtype>, 9> dense_types{{{0, f32},
                                                                      {1, f16},
                                                                      {24, i8},
                                                                      {25, i16},
                                                                      {26, i32},
                                                                      {27, i64},
                                                                      {28, f64},
                                                                      {30, bf16},
                                                                      {43, f8_e4m3}}};

std::optional<Dtype> dtype_of_type(std::uint32_t type) {
  for (const auto& [number, dtype] : dense_types) {
    if (number == type) {
      return dtype;
    }
  }
  const Dtype block =
      formats::gguf_dtype(static_cast<int>(std::min<std::uint32_t>(type, sdk::dtype_codes)));
  return is_known(block) && formats::is_gguf(block) ? std::optional(block) : std::nullopt;
}

std::optional<std::uint32_t> type_of_dtype(Dtype dtype) {
  for (const auto& [number, dense] : dense_types) {
    if (dense == dtype) {
      return number;
    }
  }
  return formats::is_gguf(dtype) ? std::optional(static_cast<TyDtype>(dtype) - TY_GGUF)
                                 : std::nullopt;
}

std::int64_t alignment_in(const Metadata& metadata) {
  const auto given = metadata.find("general.alignment");
  const std::uint32_t alignment =
      given == metadata.end() ? 32 : given->second.as<std::uint32_t>().value_or(0);
  if (!std::has_single_bit(alignment) || alignment > (1U << 24)) {
    fail(ErrorCode::file, "general.alignment is {}; it must be a power of two, up to 2^24",
         given->second.to_json(4));
  }
  return alignment;
}

/// Page faults would take half the time of reading a large vocabulary.
void advise_huge_pages(void* first, std::size_t bytes) {
  constexpr std::size_t huge_page = 2 << 20;
  if (std::align(huge_page, huge_page, first, bytes) != nullptr) {
    madvise(first, bytes / huge_page * huge_page, MADV_HUGEPAGE);
  }
}

class Decoder {
 public:
  explicit Decoder(Bytes file) : file_(file.first(std::min(file.size(), largest_gguf_header))) {}

  [[nodiscard]] std::int64_t position() const { return static_cast<std::int64_t>(position_); }

  template <class T>
  T next(int depth = 0) {
    if constexpr (std::is_same_v<T, std::string>) {
      return std::string(text());
    } else if constexpr (std::is_same_v<T, bool>) {
      return next<std::uint8_t>() != 0;
    } else if constexpr (std::is_same_v<T, MetadataValue>) {
      return array(depth + 1);
    } else {
      return sdk::load<T>(take(sizeof(T)).data());
    }
  }

  std::string_view name() {
    const auto length = next<std::uint64_t>();
    check_name_length(length);
    return as_text(take(length));
  }

  MetadataValue value() {
    MetadataValue read;
    with_next_type([&]<class T>() { read = {next<T>()}; });
    return read;
  }

  /// Refuses all that `value` would, and allocates nothing.
  void skip_value() {
    with_next_type([&]<class T>() { skip<T>(1, 0); });
  }

  std::uint64_t count(std::uint64_t limit, std::string_view what) {
    const auto given = next<std::uint64_t>();
    if (given > limit) {
      fail(ErrorCode::file, "its header claims {} {}; the limit is {}", given, what, limit);
    }
    return given;
  }

 private:
  Bytes take(std::uint64_t bytes) {
    if (bytes > file_.size() - position_) {
      refuse_to_take(bytes);
    }
    position_ += bytes;
    return file_.subspan(position_ - bytes, bytes);
  }

  std::string_view text() { return as_text(take(next<std::uint64_t>())); }

  [[noreturn]] void refuse_to_take(std::uint64_t bytes) const {
    if (bytes > largest_gguf_header - position_) {
      fail(ErrorCode::file, "its header claims {} more bytes at byte {}; the limit is {} in all",
           bytes, position_, largest_gguf_header);
    }
    fail(ErrorCode::file,
         "it ends inside its header: {} more bytes are needed at byte {}, but the file has {}",
         bytes, position_, file_.size());
  }

  void with_next_type(auto visit) {
    const auto type = next<std::uint32_t>();
    std::uint32_t number = 0;
    MetadataTypes::each([&]<class T>() {
      if (number++ == type) {
        visit.template operator()<T>();
      }
    });
    if (type >= number) {
      fail(ErrorCode::file, "the metadata before byte {} has the unknown type {}", position_, type);
    }
  }

  std::uint64_t array_length(int depth) {
    if (depth > deepest_array) {
      fail(ErrorCode::file, "its metadata nests arrays more than {} deep", deepest_array);
    }
    const std::uint64_t length = count(most_items, "items in an array");
    items_ += static_cast<std::int64_t>(length);
    if (items_ > most_items) {
      fail(ErrorCode::file, "its arrays have more than {} items in all", most_items);
    }
    return length;
  }

  template <class T>
  void skip(std::uint64_t values, int depth) {
    if constexpr (std::is_arithmetic_v<T>) {
      take(values * sizeof(T));
    } else {
      for (; values > 0; --values) {
        if constexpr (std::is_same_v<T, std::string>) {
          text();
        } else {
          with_next_type([&]<class Item>() { skip<Item>(array_length(depth + 1), depth + 1); });
        }
      }
    }
  }

  MetadataValue array(int depth) {
    MetadataValue read;
    with_next_type([&]<class T>() {
      const std::uint64_t length = array_length(depth);
      std::vector<T> items;
      items.reserve(length);
      if constexpr (!std::is_same_v<T, bool>) {
        advise_huge_pages(items.data(), length * sizeof(T));
      }
      for (std::uint64_t index = 0; index < length; ++index) {
        if constexpr (std::is_same_v<T, std::string>) {
          items.emplace_back(text());
        } else {
          items.push_back(next<T>(depth));
        }
      }
      read = {std::move(items)};
    });
    return read;
  }

  Bytes file_;
  std::size_t position_ = 0;
  std::int64_t items_ = 0;  // in all arrays so far
};

FileEntry read_entry(Decoder& decoder) {
  FileEntry entry{.name = std::string(decoder.name())};
  const auto rank = decoder.next<std::uint32_t>();
  if (rank > Shape::max_rank) {
    fail(ErrorCode::file, "tensor '{}' has {} axes; the limit is {}", entry.name, rank,
         Shape::max_rank);
  }
  for (std::uint32_t axis = 0; axis < rank; ++axis) {
    entry.shape.insert(0, decoder.next<std::int64_t>());
  }
  const auto type = decoder.next<std::uint32_t>();
  entry.dtype = dtype_of_type(type);
  entry.type = entry.dtype ? std::string(name(*entry.dtype)) : fmt::format("GGUF type {}", type);
  entry.bytes = size_of_entry(entry);
  entry.offset = static_cast<std::int64_t>(decoder.count(largest_offset, "bytes before a tensor"));
  return entry;
}

class Encoder {
 public:
  template <class T>
  void put(const T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (std::is_same_v<T, std::string>) {
      put(std::uint64_t{value.size()});
      bytes += value;
    } else if constexpr (std::is_same_v<T, MetadataValue>) {  // an array within an array
      std::visit(
          [&]<class Inner>(const Inner& inner) {
            if (type_of<Inner>() != array_type) {
              fail(ErrorCode::argument, "in GGUF, an array of MetadataValues can hold only arrays");
            }
            put(inner);
          },
          value.value);
    } else {
      put(type_of<typename T::value_type>());
      put(std::uint64_t{value.size()});
      for (const auto& item : value) {
        put<typename T::value_type>(item);
      }
    }
  }

  template <class T>
  static std::uint32_t type_of() {
    constexpr int number = MetadataTypes::index_of<T>();
    return number < 0 ? array_type : number;
  }

  std::string bytes = "GGUF";
};

}  // namespace

bool looks_like_gguf(Bytes file) { return as_text(file).starts_with("GGUF"); }

Header read_gguf(Bytes file) {
  Decoder decoder(file);
  decoder.next<std::uint32_t>();
  const auto version = decoder.next<std::uint32_t>();
  if (version != 0 && (version & 0xffff) == 0) {
    fail(ErrorCode::file, "it is a big-endian GGUF file; only little-endian ones are read");
  }
  if (version != 2 && version != 3) {
    fail(ErrorCode::file, "it is GGUF version {}; versions 2 and 3 are read", version);
  }
  const std::uint64_t tensors = decoder.count(most_tensors, "tensors");
  const std::uint64_t keys = decoder.count(most_keys, "metadata keys");
  // The values take most of the memory, so they are read last, once the header is known to be
  // whole.
  Decoder values = decoder;
  for (std::uint64_t index = 0; index < keys; ++index) {
    decoder.name();
    decoder.skip_value();
  }
  Header header;
  while (header.entries.size() < tensors) {
    header.entries.push_back(read_entry(decoder));
  }
  while (header.metadata.size() < keys) {
    const std::string_view key = values.name();
    if (!header.metadata.emplace(key, values.value()).second) {
      fail(ErrorCode::file, "it has the metadata key '{}' twice", key);
    }
  }
  const std::int64_t data = sdk::round_up(decoder.position(), alignment_in(header.metadata));
  for (FileEntry& entry : header.entries) {
    entry.offset += data;
  }
  return header;
}

bool gguf_holds(Dtype dtype) { return type_of_dtype(dtype).has_value(); }

EncodedHeader encode_gguf(const std::vector<FileEntry>& entries, const Metadata& metadata) {
  const std::int64_t alignment = alignment_in(metadata);
  Encoder encoder;
  encoder.put(std::uint32_t{3});
  encoder.put(std::uint64_t{entries.size()});
  encoder.put(std::uint64_t{metadata.size()});
  for (const auto& [key, value] : metadata) {
    encoder.put(key);
    // Readers insist on this one's type.
    const MetadataValue& written =
        key == "general.alignment" ? MetadataValue{static_cast<std::uint32_t>(alignment)} : value;
    std::visit(
        [&]<class T>(const T& typed) {
          encoder.put(Encoder::type_of<T>());
          encoder.put(typed);
        },
        written.value);
  }
  std::int64_t offset = 0;
  for (const FileEntry& entry : entries) {
    const std::optional<std::uint32_t> type = type_of_dtype(entry.dtype.value_or(boolean));
    if (!type || entry.shape.rank() > most_axes) {
      fail(type ? ErrorCode::shape : ErrorCode::dtype,
           "'{}' is {}{}; GGUF has at most 4 axes, and no bool, u8, u32 or f8_e5m2, so use "
           "safetensors",
           entry.name, entry.type, entry.shape);
    }
    encoder.put(entry.name);
    encoder.put(static_cast<std::uint32_t>(entry.shape.rank()));
    for (int axis = entry.shape.rank() - 1; axis >= 0; --axis) {
      encoder.put(entry.shape[axis]);
    }
    encoder.put(*type);
    encoder.put(offset);
    offset += sdk::round_up(entry.bytes, alignment);
  }
  encoder.bytes.resize(sdk::round_up(std::ssize(encoder.bytes), alignment));
  return {std::move(encoder.bytes), alignment};
}

}  // namespace tensoryard::internal
