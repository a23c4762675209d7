// The runtime against a driver that is counted, and that fails on demand.
#include <fstream>

#include "strict/control.hpp"
#include "support/support.hpp"

namespace tensoryard::test {
namespace {

using strict::control;

class Driver : public testing::Test {
 protected:
  ~Driver() override { std::construct_at(&control()); }

  static Device fresh() { return Runtime().default_device(); }

  /// Between its commands: the one that ends a batch is left out.
  static int barriers_in(const Device& on, const std::function<void()>& work) {
    on.wait();
    const int before = control().barriers - control().submissions;
    work();
    on.wait();
    return control().barriers - control().submissions - before;
  }
};

// The loader skips a layer that it cannot find, and the other tests would pass without it.
TEST_F(Driver, RunsUnderTheValidationLayer) {
  const Device on = fresh();
  std::stringstream mappings;
  mappings << std::ifstream("/proc/self/maps").rdbuf();
  EXPECT_THAT(mappings.str(), HasSubstr("libVkLayer_khronos_validation"));
}

TEST_F(Driver, GetsBarriersOnlyWhereOneOpDependsOnAnother) {
  const Device on = fresh();
  const Tensor x = counting({4, 8}, on);
  const Tensor y = zeros({4, 8}, f32, on);
  const Tensor z = zeros({8, 8}, f32, on);
  const auto apart = [&] {
    neg(x[0], {.out = y[0]});
    abs(x[0], {.out = y[1]});
    concat({x, x}, {.out = z});
  };
  EXPECT_EQ(barriers_in(on, apart), 0);
  const auto after_neg = [&](const Tensor& source, const Tensor& target) {
    return barriers_in(on, [&] {
      neg(y[0], {.out = y[1]});
      abs(source, {.out = target});
    });
  };
  EXPECT_EQ(after_neg(y[1], y[2]), 1);
  EXPECT_EQ(after_neg(y[2], y[1]), 1);
  EXPECT_EQ(after_neg(y[2], y[0]), 1);
  EXPECT_EQ(after_neg(y[0], y[2]), 0);
}

TEST_F(Driver, WouldShowAMissingBarrier) {
  const Device on = fresh();
  const Tensor x = full({4}, 1, f32, on);
  const Tensor y = full({4}, 0, f32, on);
  const Tensor z = full({4}, 0, f32, on);
  on.wait();
  control().drops_barriers = true;
  add(x, 1, {.out = y});
  add(y, 1, {.out = z});
  on.wait();
  EXPECT_THAT(values(z), Each(1));
}

TEST_F(Driver, GetsSmallOpsInFewSubmissionsAndEachPipelineOnce) {
  const Tensor x = full({8}, 0, f32, fresh());
  for (int step = 0; step < 2000; ++step) {
    add(x, 1, {.out = x});
  }
  EXPECT_THAT(values(x), Each(2000));
  EXPECT_LT(control().submissions, 20);
  EXPECT_EQ(control().pipelines, 1);
}

/// Each of its turns adds 1 to both rows of x, in two kernels that may run together.
Graph counting_up(const Tensor& x, int turns) {
  return capture([&] {
    for (int step = 0; step < 2 * turns; ++step) {
      add(x[step % 2], 1, {.out = x[step % 2]});
    }
  });
}

TEST_F(Driver, GetsAReplayAsOneSubmissionOfCommandsThatItHasAlready) {
  const Tensor x = full({2, 8}, 0, f32, fresh());
  const Graph graph = counting_up(x, 200);
  graph.replay();
  EXPECT_EQ(barriers_in(x.device(), [&] { graph.replay(); }), 199);
  control().submissions = control().dispatches = 0;
  for (int turn = 0; turn < 3; ++turn) {
    graph.replay();
    x.device().wait();
  }
  EXPECT_EQ(control().submissions, 3);
  EXPECT_EQ(control().dispatches, 0);
  EXPECT_THAT(values(x), Each(1000));
}

TEST_F(Driver, GetsAVeryLongReplayInPartsAndAllItsMemoryBack) {
  {
    const Tensor x = full({2, 8}, 0, f32, fresh());
    const Graph graph = counting_up(x, 2100);
    graph.replay();
    x.device().wait();
    control().submissions = 0;
    graph.replay();
    EXPECT_EQ(control().submissions, 2);
    EXPECT_THAT(values(x), Each(4200));
    graph.replay();
  }
  EXPECT_EQ(control().allocations, 0);
}

TEST_F(Driver, AReplayDoesWithoutAGraphThatHasNoMemory) {
  const Tensor x = full({2, 8}, 0, f32, fresh());
  const Graph graph = counting_up(x, 2);
  graph.replay();
  EXPECT_THAT(values(x), Each(2));
  control().largest_allocation = 0;
  graph.replay();
  EXPECT_THAT(values(x), Each(4));
}

TEST_F(Driver, AGraphOnALostDeviceIsATypedErrorAndFreesCleanly) {
  {
    const Graph graph = counting_up(full({2, 8}, 0, f32, fresh()), 2);
    graph.replay();
    graph.replay();
    control().refuses_submissions = true;
    EXPECT_ERROR(graph.replay(), device_lost, "the device is lost");
  }
  EXPECT_EQ(control().allocations, 0);
}

TEST_F(Driver, OutOfMemoryIsATypedErrorThatLeavesTheDeviceUsable) {
  const Device on = fresh();
  const Tensor x = counting({3}, on);
  control().largest_allocation = 8 << 20;
  EXPECT_ERROR(empty({16 << 20}, u8, on), out_of_memory, "vulkan:0", "out of device memory");
  EXPECT_ERROR(empty({std::int64_t{1} << 40}, u8, on), out_of_memory, "largest buffer");
  EXPECT_THAT(values(x + x), ElementsAre(0, 2, 4));
}

TEST_F(Driver, AReadThatRunsOutOfStagingMemoryCanBeRepeated) {
  const Device on = fresh();
  const Tensor x = fill(7.0, {.shape = Shape{3 << 20}, .device = on});
  EXPECT_THAT(values(x[0]), ElementsAre(7));
  control().largest_allocation = 0;
  control().next_poll_is_stale = true;  // or the first piece's memory might serve the second

  EXPECT_ERROR(values(x), out_of_memory, "vulkan:0");
  control().largest_allocation = INT64_MAX;
  EXPECT_THAT(values(x), Each(7));
}

TEST_F(Driver, ALostDeviceIsATypedErrorAndFreesCleanly) {
  for (std::atomic<bool>* failure : {&control().is_lost, &control().refuses_submissions}) {
    {
      const Runtime own;
      const Tensor x = counting({3}, own.default_device());
      const Tensor y = x + x;
      *failure = true;
      EXPECT_ERROR(values(y), device_lost, "vulkan:0", "the device is lost");
      *failure = false;
      EXPECT_ERROR(x + x, device_lost, "the device is lost");
      EXPECT_THAT(values(neg(counting({2}, own.cpu()))), ElementsAre(0, -1));
    }
    EXPECT_EQ(control().allocations, 0);
  }
}

TEST_F(Driver, ADeviceThatLacksSomethingIsRefusedByName) {
  control().has_i64 = false;
  EXPECT_ERROR(fresh(), device, "the device lacks shaderInt64");
  control().minor_version = 1;
  EXPECT_ERROR(fresh(), device, "has Vulkan 1.1, and this plugin needs 1.3");
}

TEST_F(Driver, ADeviceWithoutF64MovesItAndLeavesItsArithmeticToTheCpu) {
  control().has_f64 = false;
  const Tensor x = tensor({1, 2, 3}, {3}, f64, fresh());
  EXPECT_THAT(values(copy(x.flip(0))), ElementsAre(3, 2, 1));
  EXPECT_ERROR(cast(x, {.dtype = f32}), denied, "fallback");
  EXPECT_THAT(values(arange(3, {.dtype = f32, .device = x.device()})), ElementsAre(0, 1, 2));
}

TEST_F(Driver, AGpuThatCudaSeesTooIsShownAsTheSameHardware) {
  if (Runtime().devices().at(0).name != "executor:0") {
    GTEST_SKIP() << "the CUDA executor is not built";
  }
  const auto twin = [] {
    const std::vector<DeviceInfo> all = Runtime().devices();
    return std::ranges::find(all, "vulkan:0", &DeviceInfo::name)->same_as;
  };
  EXPECT_EQ(twin(), "");
  control().uuid_byte = 2;
  EXPECT_EQ(twin(), "executor:1");
}

TEST_F(Driver, RefusesTheAppsMemoryAndQueues) {
  const Device on = fresh();
  std::array<float, 4> own{};
  EXPECT_ERROR(neg(borrow(own.data(), {4}, f32, on)), backend, "cannot borrow");
  EXPECT_ERROR(on.wrap_stream(own.data()), backend, "cannot adopt");
}

}  // namespace
}  // namespace tensoryard::test
