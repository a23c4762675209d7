// One file of a model: mapping it, telling its format, and checking its header.
#pragma once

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

 private:
  boost::interprocess::mapped_region region_;
};

struct Part {
  Part(std::filesystem::path file, Mapping mapped);

  std::filesystem::path path;
  Mapping mapping;
  FileFormat format = FileFormat::gguf;
  Header header;  ///< with its entries in the order of their data
};

}  // namespace tensoryard::internal
