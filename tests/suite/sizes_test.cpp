// Offsets and counts past 32 bits.
#include <sys/mman.h>

#include "support/support.hpp"

namespace tensoryard::test {
namespace {

constexpr std::int64_t far = std::int64_t{1} << 32;

TEST(Sizes, RowsFarApartInTheAppsMemoryReachTheDevice) {
  constexpr std::size_t bytes = (2 * far) + 4096;
  auto* const sparse = static_cast<Float16*>(mmap(
      nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  ASSERT_NE(sparse, MAP_FAILED);
  sparse[0] = sparse[far + 1] = Float16(1);
  sparse[1] = sparse[far] = Float16(3);
  const Tensor x = borrow(sparse, {2, 2}, f16, runtime().cpu(),
                          {.strides = Shape{far, 1}, .release = [=] { munmap(sparse, bytes); }});
  EXPECT_THAT(values(layer_norm(x, {.weight = full({2}, 1, f16), .eps = 0})),
              ElementsAre(-1, 1, 1, -1));
}

/// Each takes 8 GiB of the device, so they run only with --gtest_also_run_disabled_tests.
class Huge : public testing::Test {
 protected:
  void SetUp() override {
    try {
      memory = empty({far + 2}, f16, device());
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), ErrorCode::out_of_memory);
      GTEST_SKIP() << error.what();
    }
  }

  Tensor memory;
};

TEST_F(Huge, DISABLED_RowsMayLieFarApartOnTheDevice) {
  const Tensor x = memory.as_strided({2, 2}, {far, 1}, 0);
  copy(tensor({1, 3, 3, 1}, {2, 2}, f16), {.out = x});
  EXPECT_THAT(values(memory.slice(0, {.start = far})), ElementsAre(3, 1));
  EXPECT_THAT(values(layer_norm(x, {.eps = 0})), ElementsAre(-1, 1, 1, -1));
}

TEST_F(Huge, DISABLED_ACastWritesEveryElement) {
  memory = {};
  const Tensor ones = cast(full({}, 1).broadcast_to({far + 1}), {.dtype = bf16});
  EXPECT_THAT(values(ones.slice(0, {.step = far / 4})), ElementsAre(1, 1, 1, 1, 1));
}

}  // namespace
}  // namespace tensoryard::test
