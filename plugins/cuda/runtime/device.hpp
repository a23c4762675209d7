// One GPU: its memory, its streams, and what kernels need to know of it.
#pragma once

#include <optional>
#include <set>
#include <tensoryard/sdk/call.hpp>

#include "runtime/blas.hpp"
#include "runtime/staging.hpp"
#include "runtime/stream.hpp"

namespace tensoryard::cuda {

struct Properties {
  int index;
  /// What the running code was compiled for, as in 80. The GPU itself may be newer.
  int architecture;
  int processors;
  std::int64_t memory;
  std::size_t shared_bytes;  ///< of a processor
  bool has_warp_groups;      ///< the code is for sm_90a, and not merely for sm_90

  [[nodiscard]] bool has_bf16() const { return architecture >= 80; }
  [[nodiscard]] bool overlaps_launches() const { return architecture >= 90; }
};

class Device : public sdk::PeerDevice {
 public:
  explicit Device(Properties properties) : properties(properties) {}

  void* allocate(std::int64_t bytes) override;
  void release(void* buffer) noexcept override;
  void copy(const TyCopy& copy) override;
  void copy_peer(const TyPeerCopy& copy, sdk::Device& source) override;
  std::unique_ptr<sdk::Stream> open_stream(void* const* adopted) override;

  /// Starts on first use.
  const Blas& blas();
  /// Lets a kernel ask for this much shared memory. The device must be current.
  void allow_shared(const void* kernel, std::size_t bytes);

  const Properties properties;

 private:
  Staging staging_;
  SpareRecords spare_records_;
  std::mutex mutex_;
  std::set<int> met_peers_;
  std::set<const void*> allowed_kernels_;
  std::mutex blas_mutex_;  // its own, since launches should not wait while cuBLASLt loads
  std::optional<Blas> blas_;
};

inline Device& device_of(const sdk::Call& call) { return sdk::device_of<Device>(call.raw()); }
inline Stream& stream_of(const sdk::Call& call) { return sdk::stream_of<Stream>(call.raw()); }

}  // namespace tensoryard::cuda
