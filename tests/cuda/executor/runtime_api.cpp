// The calls of the CUDA runtime that the plugin and its tests make.
#include <cstdio>
#include <cstring>

#include "executor/machine.hpp"
#include "executor/threads.hpp"

using executor::Machine;
using executor::require;

namespace {

constexpr int oldest_architecture = 75;

bool exists(const Machine& machine, int device) {
  return device >= 0 && device < std::ssize(machine.setup.devices);
}

/// A call that needs the current device to work.
template <class Body>
cudaError_t on_device(const char* function, Body body) {
  return Machine::enter(function, [&](Machine& machine) {
    const cudaError_t health = machine.health(Machine::current_device);
    return health != cudaSuccess ? health : body(machine);
  });
}

std::span<std::byte> bytes_at(const void* first, std::size_t count) {
  return {static_cast<std::byte*>(const_cast<void*>(first)), count};
}

/// -1 for pinned memory, and -2 for any other of the host's.
int owner_of(const Machine& machine, const void* first, std::size_t count) {
  const Machine::Buffer* const buffer = machine.buffer_of(bytes_at(first, count));
  return buffer != nullptr ? buffer->device : -2;
}

cudaError_t queue_copy(Machine& machine, void* target, const void* source, std::size_t count,
                       cudaStream_t stream) {
  return machine.submit(stream, {bytes_at(target, count), bytes_at(source, count)},
                        [=] { std::memcpy(target, source, count); });
}

}  // namespace

cudaError_t executor::launch(const cudaLaunchConfig_t& config, const void* address, Kernel kernel) {
  return on_device("cudaLaunchKernelEx", [&](Machine& machine) {
    const dim3 grid = config.gridDim;
    const dim3 block = config.blockDim;
    const auto within = [](std::uint64_t count, std::uint64_t most) { return count - 1 < most; };
    if (!within(grid.x, INT32_MAX) || !within(grid.y, 65535) || !within(grid.z, 65535) ||
        !within(block.z, 64) || !within(std::uint64_t{block.x} * block.y * block.z, 1024)) {
      return cudaErrorInvalidConfiguration;
    }
    const int architecture = machine.setup.devices[Machine::current_device].architecture;
    Grid whole{grid, block, 1, config.dynamicSmemBytes};
    for (const cudaLaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
      require(architecture >= 90, "a launch has an attribute of sm_90");
      if (attribute.id == cudaLaunchAttributeClusterDimension) {
        const auto [x, y, z] = attribute.val.clusterDim;
        require(x * z == 1, "only clusters along y are modelled");
        whole.cluster = y;
      }
    }
    if (!within(whole.cluster, 8) || grid.y % whole.cluster != 0) {
      return cudaErrorInvalidClusterSize;
    }
    if (whole.shared_bytes > std::max(machine.shared_limits[address], std::size_t{48} << 10)) {
      return cudaErrorInvalidValue;
    }
    ++machine.counts.launches;
    return machine.submit_kernel(
        config.stream, [=, kernel = std::move(kernel)] { run_grid(whole, architecture, kernel); });
  });
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the toolkit has its own style.

const char* cudaGetErrorString(cudaError_t /*error*/) { return "reported by the executor"; }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = Machine::get().setup.driver_version;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  return Machine::enter(__func__, [&](Machine& machine) {
    *count = static_cast<int>(machine.setup.devices.size());
    return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return Machine::enter(__func__, [&](Machine& machine) {
    if (!exists(machine, device)) {
      return cudaErrorInvalidDevice;
    }
    const executor::DeviceModel& model = machine.setup.devices[device];
    *properties = {};
    std::snprintf(properties->name, sizeof properties->name, "CUDA kernels run on the host");
    std::ranges::fill(properties->uuid.bytes, static_cast<char>(device + 1));
    properties->major = model.architecture / 10;
    properties->minor = model.architecture % 10;
    properties->totalGlobalMem = model.memory;
    properties->sharedMemPerMultiprocessor = 228 << 10;
    // One, so that small tensors reach the paths for large ones; or enough for a cluster.
    properties->multiProcessorCount = model.architecture == 90 ? 8 : 1;
    return cudaSuccess;
  });
}

cudaError_t cudaGetDevice(int* device) {
  return Machine::enter(__func__, [&](Machine&) {
    *device = Machine::current_device;
    return cudaSuccess;
  });
}

cudaError_t cudaSetDevice(int device) {
  return Machine::enter(__func__, [&](Machine& machine) {
    Machine::current_device = exists(machine, device) ? device : Machine::current_device;
    return exists(machine, device) ? cudaSuccess : cudaErrorInvalidDevice;
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*kernel*/) {
  return on_device(__func__, [&](Machine& machine) {
    attributes->ptxVersion = machine.setup.devices[Machine::current_device].architecture;
    attributes->maxThreadsPerBlock = attributes->ptxVersion == 90 ? 2 : 1;  // of the plugin's probe
    return attributes->ptxVersion >= oldest_architecture ? cudaSuccess
                                                         : cudaErrorNoKernelImageForDevice;
  });
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  return on_device(__func__, [&](Machine& machine) {
    require(attribute == cudaFuncAttributeMaxDynamicSharedMemorySize, "an unmodelled attribute");
    machine.shared_limits[kernel] = value;
    return value <= 227 << 10 ? cudaSuccess : cudaErrorInvalidValue;
  });
}

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  return on_device(__func__, [&](Machine& machine) {
    return machine.allocate(memory, {bytes, Machine::current_device});
  });
}

cudaError_t cudaHostAlloc(void** memory, std::size_t bytes, unsigned /*flags*/) {
  return on_device(__func__,
                   [&](Machine& machine) { return machine.allocate(memory, {bytes, -1}); });
}

cudaError_t cudaFree(void* memory) {
  return Machine::enter(__func__, [&](Machine& machine) { return machine.release(memory); });
}

cudaError_t cudaFreeHost(void* memory) { return cudaFree(memory); }

cudaError_t cudaMemsetAsync(void* memory, int value, std::size_t count, cudaStream_t stream) {
  return on_device(__func__, [&](Machine& machine) {
    require(owner_of(machine, memory, count) >= 0, "a memset passes the end of its buffer");
    return machine.submit(stream, {bytes_at(memory, count)},
                          [=] { std::memset(memory, value, count); });
  });
}

// Pageable memory is read at once, and written before the call returns.
cudaError_t cudaMemcpyAsync(void* target, const void* source, std::size_t count,
                            cudaMemcpyKind kind, cudaStream_t stream) {
  return on_device(__func__, [&](Machine& machine) {
    const int from = owner_of(machine, source, count);
    const int to = owner_of(machine, target, count);
    require((kind == cudaMemcpyHostToDevice && from < 0 && to >= 0) ||
                (kind == cudaMemcpyDeviceToHost && from >= 0 && to < 0),
            "a copy has the wrong direction, or passes the end of its buffer");
    const cudaError_t error = queue_copy(machine, target, source, count, stream);
    const bool is_pageable = from == -2 || to == -2;
    return error == cudaSuccess && is_pageable
               ? machine.wait(Machine::end_of(machine.queue_of(stream)))
               : error;
  });
}

cudaError_t cudaDeviceEnablePeerAccess(int /*peer*/, unsigned /*flags*/) {
  return cudaErrorPeerAccessUnsupported;
}

cudaError_t cudaMemcpyPeerAsync(void* target, int to, const void* source, int from,
                                std::size_t count, cudaStream_t stream) {
  return on_device(__func__, [&](Machine& machine) {
    require(owner_of(machine, source, count) == from && owner_of(machine, target, count) == to,
            "a copy names the wrong device, or passes the end of its buffer");
    ++machine.counts.peer_copies;
    return machine.health(from) != cudaSuccess ? machine.health(from)
                                               : queue_copy(machine, target, source, count, stream);
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
