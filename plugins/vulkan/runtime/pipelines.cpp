#include "runtime/pipelines.hpp"

#include <mutex>

namespace tensoryard::vulkan {

constexpr auto compute = vk::ShaderStageFlagBits::eCompute;

Pipelines::Pipelines(const vk::raii::Device& device) : device_(device) {
  const vk::DescriptorSetLayoutBinding parameters{
      .descriptorType = vk::DescriptorType::eUniformBufferDynamic,
      .descriptorCount = 1,
      .stageFlags = compute};
  set_layout_ = {device, {.bindingCount = 1, .pBindings = &parameters}};
  const vk::PushConstantRange launch{.stageFlags = compute, .size = sizeof(Launch)};
  layout_ = {device,
             {.setLayoutCount = 1,
              .pSetLayouts = &*set_layout_,
              .pushConstantRangeCount = 1,
              .pPushConstantRanges = &launch}};
}

vk::Pipeline Pipelines::get(const Shader& shader, const Constants& constants) {
  const std::pair key(&shader, constants);
  {
    const std::shared_lock lock(mutex_);
    if (const auto found = made_.find(key); found != made_.end()) {
      return *found->second;
    }
  }
  vk::raii::Pipeline pipeline = make(shader, constants);
  const std::scoped_lock lock(mutex_);
  return *made_.try_emplace(key, std::move(pipeline)).first->second;
}

vk::raii::Pipeline Pipelines::make(const Shader& shader, const Constants& constants) const {
  constexpr std::uint32_t size = sizeof(Constants::value_type);
  std::array<vk::SpecializationMapEntry, Constants{}.size()> entries;
  for (std::uint32_t id = 0; id < entries.size(); ++id) {
    entries[id] = vk::SpecializationMapEntry{.constantID = id, .offset = id * size, .size = size};
  }
  const vk::SpecializationInfo specialization{.mapEntryCount = entries.size(),
                                              .pMapEntries = entries.data(),
                                              .dataSize = sizeof constants,
                                              .pData = constants.data()};
  const vk::raii::ShaderModule code(
      device_, {.codeSize = shader.words.size_bytes(), .pCode = shader.words.data()});
  return {device_, nullptr,
          vk::ComputePipelineCreateInfo{.stage = {.stage = compute,
                                                  .module = *code,
                                                  .pName = "main",
                                                  .pSpecializationInfo = &specialization},
                                        .layout = *layout_}};
}

}  // namespace tensoryard::vulkan
