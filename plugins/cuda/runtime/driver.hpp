// The CUDA runtime's errors as Failures, and its handles as owners.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <tensoryard/sdk/failure.hpp>

namespace tensoryard::cuda {

constexpr TyStatus status_of(cudaError_t error) {
  switch (error) {
    case cudaErrorMemoryAllocation: return TY_NO_MEMORY;
    case cudaErrorNoDevice:
    case cudaErrorStubLibrary: return TY_ABSENT;
    // After any of these, every call on the device fails until the process ends.
    case cudaErrorAssert:
    case cudaErrorContained:
    case cudaErrorContextIsDestroyed:
    case cudaErrorCudartUnloading:
    case cudaErrorECCUncorrectable:
    case cudaErrorExternalDevice:
    case cudaErrorHardwareStackError:
    case cudaErrorIllegalAddress:
    case cudaErrorIllegalInstruction:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
    case cudaErrorLaunchTimeout:
    case cudaErrorMisalignedAddress:
    case cudaErrorMpsClientTerminated:
    case cudaErrorNvlinkUncorrectable:
    case cudaErrorTensorMemoryLeak: return TY_DEVICE_LOST;
    default: return TY_FAILED;
  }
}

/// `action` completes "cannot ...".
inline void check(cudaError_t error, const char* action) {
  if (error != cudaSuccess) [[unlikely]] {
    throw sdk::Failure(status_of(error), std::string("cannot ") + action + ": " +
                                             cudaGetErrorString(error) + " (CUDA error " +
                                             std::to_string(error) + ")");
  }
}

/// Ignores errors: they come from a lost device or an exiting process, which hold nothing.
template <auto Destroy>
struct Destroyer {
  void operator()(auto* handle) const { Destroy(handle); }
};

template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using Pinned = Owned<void*, cudaFreeHost>;
using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;

/// It has no order with the legacy stream.
inline OwnedStream make_stream() {
  cudaStream_t made = nullptr;
  check(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking), "create a stream");
  return OwnedStream(made);
}

/// An event that is done when the work now queued on `stream` has ended.
inline Event mark(cudaStream_t stream) {
  cudaEvent_t made = nullptr;
  check(cudaEventCreateWithFlags(&made, cudaEventDisableTiming), "create an event");
  Event event(made);
  check(cudaEventRecord(made, stream), "record an event");
  return event;
}

inline bool is_done(cudaEvent_t event) {
  return event == nullptr || cudaEventQuery(event) == cudaSuccess;
}

/// Host memory that kernels can reach at the same address.
inline Pinned pin(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped), "pin host memory");
  return Pinned(memory);
}

/// Makes a device this thread's current one, and gives the app its own back.
class Current {
 public:
  explicit Current(int index) : index_(index) {
    check(cudaGetDevice(&previous_), "reach the driver");
    if (previous_ != index_) {
      check(cudaSetDevice(index_), "select the device");
    }
  }
  ~Current() {
    if (previous_ != index_) {
      cudaSetDevice(previous_);
    }
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;

 private:
  int index_;
  int previous_ = 0;
};

}  // namespace tensoryard::cuda
