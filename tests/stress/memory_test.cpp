// Pools stay flat, and give memory back.
#include <unistd.h>

#include <fstream>
#include <random>

#include "heap.hpp"
#include "plugins/late/counts.hpp"
#include "support/support.hpp"

namespace tensoryard::test {
namespace {

constexpr int kept_count = 64;

struct Footprint {
  std::int64_t reserved, heap_blocks, resident;
};

/// Ops of ever-changing shapes, whose results live for unequal times, on ever new streams.
class Churn {
 public:
  explicit Churn(Device device) : device_(std::move(device)) {}

  Footprint run(std::int64_t ops) {
    for (; ops > 0; ops -= 500) {
      const StreamScope scope(device_.new_stream());
      for (int round = 0; round < 100; ++round) {
        five_ops();
      }
      device_.stream().wait();
    }
    std::int64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    return {device_.memory().reserved, heap::blocks(), pages * sysconf(_SC_PAGESIZE)};
  }

 private:
  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(random_() % limit); }

  /// Memory of any size up to 4 MiB, of which a corner is used.
  void five_ops() {
    const Shape shape{1 + below(8), 1 + below(48)};
    const std::int64_t count = shape[0] * shape[1];
    const Tensor memory = empty({count + below(std::int64_t{1} << below(21))}, f32, device_);
    const Tensor x = fill(2, {.out = memory.slice(0, {0, count}).reshape(shape)});
    const Tensor y = (x * x) + x.flip(0);
    const Tensor last = cast(y, {.dtype = below(2) == 0 ? bf16 : f16})[-1][-1];
    if (below(100) == 0) {
      EXPECT_EQ(last.item<float>(), 6);
    }
    kept_.at(below(1 + below(std::ssize(kept_)))) = copy(x, {.out = x});
  }

  Device device_;
  std::mt19937 random_{5};
  std::array<Tensor, kept_count> kept_;
};

void expect_flat(std::int64_t ops) {
  for (const char* name : {"cpu", "late"}) {
    late::Sabotage count;
    const Device device = late_runtime("backend.late.sabotage = " + count.address()).device(name);
    {
      Churn churn(device);
      const Footprint early = churn.run(ops / 10);
      const Footprint last = churn.run(ops - (ops / 10));
      std::cout << name << ", after " << ops / 10 << " and " << ops << " ops: reserved "
                << early.reserved << " and " << last.reserved << " bytes, for a peak in use of "
                << device.memory().peak << "; " << early.heap_blocks << " and " << last.heap_blocks
                << " blocks of the heap; resident " << early.resident << " and " << last.resident
                << " bytes\n";
      // At most half is lost to gaps, and then the pool doubles.
      EXPECT_LE(last.reserved, 4 * device.memory().peak) << name;
      // The pool's lists of small sizes, which hold 2048 chunks, take long to fill.
      EXPECT_LT(last.heap_blocks - early.heap_blocks, 1024) << name;
      EXPECT_LT(count.objects.load(), kept_count + 16)
          << "a stream for each kept tensor, and some buffers";
    }
    EXPECT_EQ(device.memory().in_use, 0);
    device.trim();
    EXPECT_EQ(device.memory().reserved, 0);
  }
}

TEST(Memory, StaysFlatOverEverChangingShapes) { expect_flat(50'000); }
TEST(Memory, DISABLED_StaysFlatOverTenMillionOps) { expect_flat(10'000'000); }

TEST(Memory, DoesNotPileUpOverARisingSeriesOfSizes) {
  const Device cpu = Runtime().cpu();
  for (std::int64_t size = 1; size < 3000; ++size) {
    const Tensor small = empty({size}, u8, cpu);
    const Tensor large = empty({size * 4001}, u8, cpu);
  }
  EXPECT_LT(cpu.memory().reserved, 3 * cpu.memory().peak);
}

TEST(Memory, ThatIsFreeInSmallPiecesIsJoinedBeforeThePoolReportsALack) {
  constexpr std::int64_t all = 2 << 20;
  const Device gpu = late_runtime("backend.late.memory = " + std::to_string(all)).device("late");
  const Tensor kept = empty({256}, u8, gpu);
  for (std::int64_t size = 256; size <= 30000; size += 256) {
    empty({size}, u8, gpu);
  }
  EXPECT_EQ(empty({all - 256}, u8, gpu).count(), all - 256);
}

TEST(Memory, UnderQueuedWorkIsGivenBackBeforeThePoolReportsALack) {
  const Device gpu = late_runtime("backend.late.memory = 10000000").device("late");
  const Tensor x = empty({2}, f32, gpu);
  {
    const StreamScope scope(gpu.new_stream());
    const Tensor large = fill(3, {.shape = Shape{1'200'000}, .dtype = f32, .device = gpu});
    copy(large.slice(0, {0, 2}), {.out = x});
  }
  EXPECT_EQ(empty({7'000'000}, u8, gpu).count(), 7'000'000);
  EXPECT_THAT(values(x), Each(3));
}

TEST(Memory, ThatAPendingReleaseHoldsIsGivenBackToo) {
  const Device gpu = late_runtime("backend.late.memory = 10000000").device("late");
  Floats memory{1, 2};
  Tensor square;
  {
    const Tensor lent = borrow(::late::flipped(memory.data()), {2}, f32, gpu,
                               {.release = [held = empty({5'000'000}, u8, gpu)] {}});
    square = lent * lent;
  }
  EXPECT_EQ(empty({3'900'000}, u8, gpu).count(), 3'900'000);
  EXPECT_THAT(values(square), ElementsAre(1, 4));
}

}  // namespace
}  // namespace tensoryard::test
