// One submission: a command buffer, and the host memory that its commands use. It is recorded,
// submitted, retired, and then used again.
#pragma once

#include "runtime/gpu.hpp"
#include "runtime/hazards.hpp"

namespace tensoryard::vulkan {

/// A value of a stream's timeline semaphore, which it keeps alive.
struct Moment {
  std::shared_ptr<vk::raii::Semaphore> timeline;
  std::uint64_t value = 0;
};

class Batch {
 public:
  explicit Batch(Gpu& gpu);

  void begin();
  void await(Moment moment) { awaited_.push_back(std::move(moment)); }

  void dispatch(vk::Pipeline pipeline, const Dispatch& dispatch);
  /// Copies what fits in the staging buffer, and gives that many bytes.
  std::int64_t stage(const Buffer& buffer, Address place, std::span<std::byte> host,
                     bool is_upload);
  void submit(Queue& queue, const Moment& end);
  /// Once the work has ended: completes its downloads, and gives its first fault.
  std::optional<sdk::Failure> retire();

  [[nodiscard]] bool is_full() const;
  /// The bytes that its commands read and write, as a measure of their time.
  [[nodiscard]] std::int64_t traffic() const { return traffic_; }

 private:
  struct Download {
    const std::byte* staged;
    std::span<std::byte> host;
  };

  /// As faults.glsl fills it: the least position, twice, above each half of its value.
  using FaultSlot = std::array<std::uint64_t, 2>;

  struct Watch {
    std::size_t slot;
    Refusal refusal;
  };

  /// Copies bytes to the arena, and gives their offset there.
  std::size_t put(std::span<const std::byte> bytes);
  void declare(std::span<const Range> read, std::span<const Range> written);
  void barrier(vk::PipelineStageFlags later_stages, vk::AccessFlags later_accesses);

  Gpu& gpu_;
  Buffer arena_;
  std::optional<Buffer> staging_;
  vk::raii::DescriptorPool descriptor_pool_{nullptr};
  vk::DescriptorSet parameters_;
  vk::raii::CommandPool command_pool_;
  vk::raii::CommandBuffer commands_{nullptr};

  Hazards hazards_;
  std::vector<Moment> awaited_;
  std::vector<Download> downloads_;
  std::vector<Watch> watches_;
  std::size_t arena_used_ = 0;
  std::int64_t staged_ = 0, traffic_ = 0;
  int count_ = 0;
};

}  // namespace tensoryard::vulkan
