// Living beside an app that uses CUDA itself.
#include <numeric>

#include "runtime/driver.hpp"
#include "support/support.hpp"

namespace tensoryard::test {
namespace {

using cuda::check;

int device_index() { return std::stoi(device().name().substr(device().name().find(':') + 1)); }

TEST(Interop, WorksOnTheAppsMemoryInTheOrderOfTheAppsStream) {
  const cuda::Current current(device_index());
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  void* memory = nullptr;
  check(cudaMalloc(&memory, 16), "allocate");
  const cuda::Pinned pinned = cuda::pin(16);
  const std::span numbers(static_cast<float*>(pinned.get()), 4);
  std::ranges::iota(numbers, 1);

  check(cudaMemcpyAsync(memory, pinned.get(), 16, cudaMemcpyHostToDevice, stream), "upload");
  {
    const StreamScope scope(device().wrap_stream(stream));
    const Tensor tail = borrow(static_cast<float*>(memory) + 1, {3}, f32, device());
    mul(tail, 10, {.out = tail});
  }
  check(cudaMemcpyAsync(pinned.get(), memory, 16, cudaMemcpyDeviceToHost, stream), "download");
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  EXPECT_EQ(std::vector(numbers.begin(), numbers.end()), (std::vector<float>{1, 20, 30, 40}));
  EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
  EXPECT_EQ(cudaFree(memory), cudaSuccess);
}

TEST(Interop, ReplaysOnTheLegacyStream) {
  const cuda::Current current(device_index());
  const StreamScope scope(device().wrap_stream(nullptr));
  const Tensor x = full({4}, 0);
  const Graph graph = capture([&] { add(x * 2, 1, {.out = x}); });
  for (int turn = 0; turn < 4; ++turn) {
    graph.replay();
  }
  EXPECT_THAT(values(x), Each(15));
}

TEST(Interop, AReplayJoinsTheAppsOwnCaptureAsOneNode) {
  const cuda::Current current(device_index());
  const cuda::OwnedStream stream = cuda::make_stream();
  const Tensor x = full({4}, 0);  // on another stream, which a replay must poll
  const StreamScope scope(device().wrap_stream(stream.get()));
  const Graph graph = capture([&] { add(x * 2, 1, {.out = x}); });
  graph.replay();
  device().wait();

  check(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal), "begin");
  graph.replay();
  graph.replay();
  neg(x, {.out = x});
  cudaGraph_t captured = nullptr;
  check(cudaStreamEndCapture(stream.get(), &captured), "end");
  std::size_t nodes = 0;
  check(cudaGraphGetNodes(captured, nullptr, &nodes), "count");
  EXPECT_EQ(nodes, 3U);
  EXPECT_THAT(values(x), Each(1));

  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, captured, 0), "instantiate");
  check(cudaGraphLaunch(executable, stream.get()), "launch");
  EXPECT_THAT(values(x), Each(-7));
  EXPECT_EQ(cudaGraphExecDestroy(executable), cudaSuccess);
  EXPECT_EQ(cudaGraphDestroy(captured), cudaSuccess);
}

TEST(Interop, ReadsBlocksAtAnyAddressThatTheirFormatAllows) {
  const cuda::Current current(device_index());
  const Tensor w = normal({5, 256}, q4_k, runtime().cpu());
  const std::int64_t bytes = byte_size(q4_k, w.count());
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes + 2), "allocate");
  std::byte* const first = static_cast<std::byte*>(memory) + 2;
  check(cudaMemcpyAsync(first, w.data(), bytes, cudaMemcpyHostToDevice, nullptr), "upload");
  check(cudaStreamSynchronize(nullptr), "upload");
  EXPECT_EQ(dequantize(borrow(first, {5, 256}, q4_k, device())).to_vector<float>(),
            dequantize(w).to_vector<float>());
  EXPECT_EQ(cudaFree(memory), cudaSuccess);
}

TEST(Interop, AnUploadHasReadEvenPinnedMemoryWhenItReturns) {
  constexpr std::int64_t count = 700'000;  // three slabs
  const cuda::Pinned pinned = cuda::pin(count * sizeof(std::int32_t));
  const std::span numbers(static_cast<std::int32_t*>(pinned.get()), count);
  std::ranges::iota(numbers, 0);
  const std::vector expected(numbers.begin(), numbers.end());
  const Tensor there = from_host(numbers, {count}, device());
  std::ranges::fill(numbers, -1);
  EXPECT_EQ(there.to_vector<std::int32_t>(), expected);
}

TEST(Interop, UploadsOutnumberTheSlabs) {
  std::vector<Tensor> uploads;
  uploads.reserve(200);
  for (int value = 0; value < 200; ++value) {
    uploads.push_back(from_host(std::array{value}, {1}, device()));
  }
  for (int value = 0; value < 200; ++value) {
    ASSERT_EQ(uploads[value].item<int>(), value);
  }
}

TEST(Interop, CopiesBetweenDevicesInOrderAndLeavesTheCurrentOneAlone) {
  int devices = 0;
  check(cudaGetDeviceCount(&devices), "count");
  if (devices < 2) {
    GTEST_SKIP() << "there is one device";
  }
  const std::string kind = device().name().substr(0, device().name().find(':') + 1);
  const Device other = runtime().device(kind + (device_index() == 0 ? "1" : "0"));
  const cuda::Current current(device_index());

  const Tensor source = arange(6, {.device = device()}).reshape({2, 3});
  const Tensor whole = source.to(other);
  const Tensor turned = source.transpose(0, 1).to(other);
  fill(-1, {.out = source});
  device().wait();
  EXPECT_EQ((whole + 1).to_vector<int>(), (std::vector{1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(turned.to_vector<int>(), (std::vector{0, 3, 1, 4, 2, 5}));

  int now = -1;
  check(cudaGetDevice(&now), "ask");
  EXPECT_EQ(now, device_index());
}

TEST(Interop, ExitsCleanlyWithWorkQueuedAndATensorInAGlobal) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto leave = [] {
    static Tensor global;  // older than the runtime, so it is destroyed after that shuts down
    global = matmul(full({4, 4}, 1), full({4, 4}, 1));
    std::exit(0);  // NOLINT(concurrency-mt-unsafe): exiting is what is tested
  };
  EXPECT_EXIT(leave(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace tensoryard::test
