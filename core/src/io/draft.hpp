// Writing a file, so that it appears whole or not at all.
#pragma once

#include <filesystem>

#include "io/formats.hpp"

namespace tensoryard::internal {

/// A file in its target's folder, which takes the target's place on `commit`. Where the file system
/// allows, it has no name until then, so not even a process that is killed leaves it behind.
class Draft {
 public:
  /// Reserves the space, so that a full disk shows at once.
  Draft(std::filesystem::path target, std::int64_t size);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() { discard(); }

  void append(Bytes bytes);
  void commit();

 private:
  [[nodiscard]] std::string handle() const;
  void discard() const;

  std::filesystem::path target_;
  std::filesystem::path own_name_;
  int descriptor_ = -1;
  bool is_named_ = false;
  std::int64_t written_ = 0;
  std::int64_t flushed_ = 0;
};

}  // namespace tensoryard::internal
