// One file of a model: mapping it, telling its format, and checking its header.
#pragma once

#include <sys/stat.h>

#include <boost/interprocess/mapped_region.hpp>

#include "io/formats.hpp"

namespace tensoryard::internal {

/// All of a file, read-only.
class Mapping {
 public:
  explicit Mapping(const std::filesystem::path& path);

  [[nodiscard]] Bytes bytes() const {
    return {static_cast<const std::byte*>(region_.get_address()), region_.get_size()};
  }

  /// Whether it has been written to since. One that was removed or replaced stays as it was.
  [[nodiscard]] bool has_changed(const std::filesystem::path& path) const;

 private:
  struct stat status_{};
  boost::interprocess::mapped_region region_;
};

struct Part {
  Part(std::filesystem::path file, Mapping mapped);

  void check_unchanged() const;

  std::filesystem::path path;
  Mapping mapping;
  FileFormat format = FileFormat::gguf;
  Header header;  ///< with its entries in the order of their data
};

}  // namespace tensoryard::internal
