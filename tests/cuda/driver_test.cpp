// Machines that a test cannot have for real: the executor plays them.
#include "executor/control.hpp"
#include "support/support.hpp"

namespace tensoryard::test {
namespace {

/// Each test has a machine of its own, so none of them may touch the shared runtime.
Runtime runtime_on(executor::Setup setup) {
  executor::set_up(std::move(setup));
  Config config = Config::from_environment();
  config.devices = {"cpu"};
  config.log = LogLevel::off;
  return Runtime(config);
}

Device first_on(executor::Setup setup) { return runtime_on(std::move(setup)).device("executor:0"); }

TEST(Driver, SaysWhyThereIsNoDevice) {
  EXPECT_ERROR(first_on({.driver_version = 0}), device, "no NVIDIA driver is installed");
  EXPECT_ERROR(first_on({.driver_version = 11040}), backend, "driver supports CUDA 11.4");
  EXPECT_ERROR(first_on({.devices = {}}), device, "CUDA error 100");
}

TEST(Driver, RefusesAGpuOlderThanTheBuildAndNamesBoth) {
  EXPECT_ERROR(first_on({.devices = {{.architecture = 70}}}), backend, "the GPU is sm_70",
               "built for sm_75, sm_80");
}

TEST(Driver, TheExecutorIsNeverTakenForAGpu) {
  EXPECT_ERROR(runtime_on({}).device("executor"), device, "software");
}

TEST(Driver, RunsOutOfMemoryAndGoesOn) {
  const Device device = first_on({.devices = {{.memory = 256 << 20}}});
  EXPECT_ERROR(empty({1 << 30}, u8, device), out_of_memory, "CUDA error");
  EXPECT_EQ(sum(full({5}, 1, f32, device)).item<float>(), 5);
}

TEST(Driver, SurvivesAFailureOfEachCall) {
  for (const char* function : {"cudaHostAlloc", "cudaMemcpyAsync", "cudaEventCreateWithFlags",
                               "cudaEventRecord", "cudaLaunchKernelEx", "cublasLtMatmul"}) {
    const Device device = first_on({});
    const auto work = [&] {
      const Tensor a = from_host(std::array{1.0F, 2.0F}, {1, 2}, device) + 1;
      return linear(a, a).item<float>();
    };
    executor::fail_next(function, cudaErrorUnknown);
    EXPECT_ERROR(work(), backend, "by the executor") << function;
    EXPECT_EQ(work(), 13) << function;
  }
}

TEST(Driver, OnlyADenseProductStartsCublaslt) {
  const Device device = first_on({});
  executor::fail_next("cublasLtCreate", cudaErrorUnknown);
  const Tensor a = full({1, 2}, 3, f32, device);
  EXPECT_EQ(sum(a).item<float>(), 6);
  EXPECT_ERROR(linear(a, a), backend, "cuBLASLt");
  EXPECT_EQ(linear(a, a).item<float>(), 18);
}

TEST(Driver, AKernelsSharedMemoryIsReservedOnce) {
  const Device device = first_on({});
  const Tensor w = pack(quantize(full({32, 64}, 127, f32, device), {.dtype = q8_0}));
  const auto work = [&] { return max(linear(full({20, 64}, 1, f32, device), w)).item<float>(); };
  executor::fail_next("cudaFuncSetAttribute", cudaErrorUnknown);
  EXPECT_ERROR(work(), backend, "reserve shared memory");
  EXPECT_EQ(work(), 64 * 127);
  executor::fail_next("cudaFuncSetAttribute", cudaErrorUnknown);
  EXPECT_EQ(work(), 64 * 127);
}

TEST(Driver, ALostDeviceIsATypedErrorAndTheOthersGoOn) {
  const int before = executor::counts().live_objects;
  {
    const Runtime runtime = runtime_on({});
    const Tensor queued = full({2, 2}, 1, f32, runtime.device("executor:0"));
    executor::lose_device(0);
    EXPECT_ERROR(queued.device().wait(), device_lost, "CUDA error");
    EXPECT_ERROR(neg(queued), device_lost, "CUDA error");
    EXPECT_ERROR(matmul(queued, queued), device_lost, "CUDA error");
    EXPECT_EQ(sum(full({3}, 1, f32, runtime.device("executor:1"))).item<float>(), 3);
    EXPECT_EQ(sum(full({3}, 1, f32, runtime.cpu())).item<float>(), 3);
  }
  EXPECT_EQ(executor::counts().live_objects, before);
}

TEST(Driver, EachErrorThatEndsAllWorkIsALostDevice) {
  for (const cudaError_t error : {cudaErrorContained, cudaErrorExternalDevice,
                                  cudaErrorMpsClientTerminated, cudaErrorTensorMemoryLeak}) {
    const Tensor x = full({2}, 1, f32, first_on({}));
    executor::fail_next("cudaLaunchKernelEx", error);
    EXPECT_ERROR(neg(x), device_lost, "CUDA error " + std::to_string(error));
  }
}

TEST(Driver, NeverWaitsOnTheAppsStreamUnasked) {
  const Device device = first_on({});
  cudaStream_t stream = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  const int before = executor::counts().host_waits;
  Tensor result;
  {
    const StreamScope scope(device.wrap_stream(stream));
    result = from_host(std::array{1, 2}, {2}, device) * 3;
  }
  result = result + 1;
  EXPECT_EQ(executor::counts().host_waits, before);
  EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
  EXPECT_EQ(result.to_vector<int>(), (std::vector{4, 7}));
}

/// Each replay doubles x and adds 1, with cuBLASLt and a kernel.
Graph doubling(const Tensor& x) {
  const Tensor two = full({1, 1}, 2, f32, x.device());
  return capture([&] { add(linear(x, two), 1, {.out = x}); });
}

TEST(Driver, AReplayIsOneLaunchOfAGraph) {
  const int live = executor::counts().live_objects;
  for (const char* name : {"executor:0", "executor:1"}) {
    const Tensor x = full({1, 1}, 0, f32, runtime_on({}).device(name));
    const Graph graph = doubling(x);
    graph.replay();
    graph.replay();
    const executor::Counts before = executor::counts();
    graph.replay();
    graph.replay();
    const executor::Counts after = executor::counts();
    EXPECT_EQ(after.graph_launches, before.graph_launches + 2);
    EXPECT_EQ(after.launches + after.products, before.launches + before.products);
    EXPECT_EQ(after.host_waits, before.host_waits);
    EXPECT_EQ(x.item<float>(), 15);
    graph.replay();
  }
  EXPECT_EQ(executor::counts().live_objects, live);
}

TEST(Driver, AReplayDoesWithoutAGraphThatCannotBeMade) {
  const executor::Counts before = executor::counts();
  for (const char* function :
       {"cudaStreamCreateWithFlags", "cudaStreamBeginCapture", "cublasLtMatmul",
        "cudaLaunchKernelEx", "cudaStreamEndCapture", "cudaGraphInstantiate"}) {
    const Tensor x = full({1, 1}, 0, f32, first_on({}));
    const Graph graph = doubling(x);
    graph.replay();
    executor::fail_next(function, cudaErrorUnknown);
    graph.replay();
    graph.replay();
    EXPECT_EQ(x.item<float>(), 7) << function;
  }
  EXPECT_EQ(executor::counts().graph_launches, before.graph_launches);
  EXPECT_EQ(executor::counts().live_objects, before.live_objects);
}

TEST(Driver, AGraphOnALostDeviceIsATypedErrorAndIsReleased) {
  const int before = executor::counts().live_objects;
  {
    const Graph graph = doubling(full({1, 1}, 0, f32, first_on({})));
    graph.replay();
    graph.replay();
    executor::lose_device(0);
    EXPECT_ERROR(graph.replay(), device_lost, "launch a graph");
  }
  EXPECT_EQ(executor::counts().live_objects, before);
}

TEST(Driver, RefusesAStreamOfAnotherDevice) {
  const Runtime runtime = runtime_on({});
  void* const foreign = runtime.device("executor:1").stream().native();
  EXPECT_ERROR(runtime.device("executor:0").wrap_stream(foreign), backend,
               "the stream belongs to device 1");
}

TEST(Driver, RefusesTheStreamThatDiffersByThread) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the toolkit's macro
  EXPECT_ERROR(first_on({}).wrap_stream(cudaStreamPerThread), backend, "cudaStreamPerThread");
}

TEST(Driver, CopiesBetweenDevicesWithoutTheHost) {
  const Runtime runtime = runtime_on({});
  const Tensor source = full({3, 4}, 1, f32, runtime.device("executor:0"));
  const executor::Counts before = executor::counts();
  const Tensor moved = source.transpose(0, 1).to(runtime.device("executor:1"));
  EXPECT_EQ(executor::counts().peer_copies, before.peer_copies + 1);
  EXPECT_EQ(executor::counts().host_waits, before.host_waits);
  EXPECT_EQ(sum(moved).item<float>(), 12);
}

TEST(Driver, ASmallDeviceRewritesWeightsInSlabs) {
  const Runtime runtime = runtime_on({.devices = {{.memory = 32 << 20}}});
  const Device cpu = runtime.cpu();
  const Device device = runtime.device("executor:0");
  const Tensor rows = arange(2176, {.dtype = f32, .device = cpu}).unsqueeze(1);
  // Powers of two, so that nothing is rounded.
  const Tensor w =
      quantize(pow(2, floor(rows / 300)).broadcast_to({2176, 256}) * 127, {.dtype = q8_0});
  const Tensor bias = rows.squeeze(1);
  const int before = executor::counts().products;
  for (const std::int64_t count : {3, 65}) {  // to pack them, and to decode them
    const Tensor x = full({count, 256}, 1, f32, cpu);
    EXPECT_EQ(linear(x, w.to(device), {.bias = bias}).to_vector<float>(),
              linear(x, w, {.bias = bias}).to_vector<float>());
  }
  EXPECT_EQ(executor::counts().products, before + 3);

  const Tensor experts = w.reshape({4, 544, 256});
  const Tensor x = full({9, 256}, 1, f32, cpu);
  const Tensor ids = integers({3, 0, 3, 1, 2, 3, 3, 0, 3}, {9, 1}, i32, cpu);
  EXPECT_EQ(moe_linear(x, experts.to(device), ids).to_vector<float>(),
            moe_linear(x, experts, ids).to_vector<float>());
}

}  // namespace
}  // namespace tensoryard::test
