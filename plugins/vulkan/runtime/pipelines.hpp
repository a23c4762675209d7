// A device's pipelines. All have one layout: a uniform block of parameters, and a Launch.
#pragma once

#include <map>
#include <shared_mutex>

#include "runtime/api.hpp"
#include "runtime/dispatch.hpp"

namespace tensoryard::vulkan {

/// The push constants, as launch.glsl has them.
struct Launch {
  std::int64_t first_group;
  Address fault;
};

class Pipelines {
 public:
  explicit Pipelines(const vk::raii::Device& device);

  /// Made on first use, and kept. Drivers keep the compiled code on disk by themselves.
  vk::Pipeline get(const Shader& shader, const Constants& constants);

  [[nodiscard]] vk::DescriptorSetLayout set_layout() const { return *set_layout_; }
  [[nodiscard]] vk::PipelineLayout layout() const { return *layout_; }

 private:
  [[nodiscard]] vk::raii::Pipeline make(const Shader& shader, const Constants& constants) const;

  const vk::raii::Device& device_;
  vk::raii::DescriptorSetLayout set_layout_{nullptr};
  vk::raii::PipelineLayout layout_{nullptr};
  std::shared_mutex mutex_;
  std::map<std::pair<const Shader*, Constants>, vk::raii::Pipeline> made_;
};

}  // namespace tensoryard::vulkan
