#include "io/draft.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>

#include "runtime/errors.hpp"

namespace tensoryard::internal {
namespace {

constexpr std::int64_t bytes_per_flush = 8 << 20;

void check(bool succeeded) {
  if (!succeeded) {
    fail(ErrorCode::file, "cannot write it: {}", std::generic_category().message(errno));
  }
}

}  // namespace

Draft::Draft(std::filesystem::path target, std::int64_t size) : target_(std::move(target)) {
  const std::filesystem::path folder = target_.has_parent_path() ? target_.parent_path() : ".";
  own_name_ = folder / fmt::format(".tensoryard-{:08x}.partial", std::random_device()());
  check_path(target_);
  // Past this limit, the system would end the process with a signal.
  if (rlimit limit{};
      getrlimit(RLIMIT_FSIZE, &limit) == 0 && std::cmp_greater(size, limit.rlim_cur)) {
    fail(ErrorCode::file, "cannot write its {} bytes: the process's limit on a file's size is {}",
         size, limit.rlim_cur);
  }
  struct stat old{};
  const bool replaces = stat(target_.c_str(), &old) == 0;
  check(replaces || errno != ENAMETOOLONG);
  if (replaces && !S_ISREG(old.st_mode)) {
    fail(ErrorCode::file, "cannot replace it: it is a directory, or another special file");
  }
  descriptor_ = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (access(handle().c_str(), F_OK) != 0) {
    discard();
    descriptor_ = open(own_name_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    check(descriptor_ >= 0);
    is_named_ = true;
  }
  if (replaces) {
    fchmod(descriptor_, old.st_mode & 0777);
  }
  if (fallocate(descriptor_, 0, 0, size) != 0 &&
      (errno == ENOSPC || errno == EDQUOT || errno == EFBIG)) {
    const std::string reason = std::generic_category().message(errno);
    discard();
    fail(ErrorCode::file, "cannot write its {} bytes: {}", size, reason);
  }
}

void Draft::append(Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t done = write(descriptor_, bytes.data(), bytes.size());
    if (done < 0) {
      check(errno == EINTR);
      continue;
    }
    bytes = bytes.subspan(done);
    written_ += done;
  }
  // The disk starts now, and works beside the caller, which leaves `commit` little to wait for.
  if (const std::int64_t waiting = (written_ - flushed_) / bytes_per_flush * bytes_per_flush;
      waiting > 0) {
    sync_file_range(descriptor_, flushed_, waiting, SYNC_FILE_RANGE_WRITE);
    flushed_ += waiting;
  }
}

void Draft::commit() {
  check(fsync(descriptor_) == 0);
  if (!is_named_) {  // a link cannot replace a file, as a rename can
    check(linkat(AT_FDCWD, handle().c_str(), AT_FDCWD, own_name_.c_str(), AT_SYMLINK_FOLLOW) == 0);
    is_named_ = true;
  }
  check(rename(own_name_.c_str(), target_.c_str()) == 0);
  is_named_ = false;
}

std::string Draft::handle() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

void Draft::discard() const {
  if (descriptor_ >= 0) {
    close(descriptor_);
  }
  if (is_named_) {
    unlink(own_name_.c_str());
  }
}

}  // namespace tensoryard::internal
