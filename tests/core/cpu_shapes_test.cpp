// The tuned CPU kernels choose their way by shape and layout. These reach each way, on each
// instruction set, in random views.
#include <regex>

#include "check/checker.hpp"
#include "support/support.hpp"

namespace tensoryard::test {
namespace {

class CpuShapes : public testing::TestWithParam<std::string> {
 protected:
  /// Each of `ops` on each outline: as it is written, transposed, and in random views.
  static void expect_agreement(std::string_view ops, const check::Words& outlines) {
    const Runtime own = late_runtime("threads = 3\nbackend.cpu.isa = '" + GetParam() + "'");
    check::Checker checker(own, own.cpu());
    std::mt19937 generator(7);
    std::int64_t calls = 0;
    for (const std::string& name : cli::split(ops, ' ')) {
      const OpInfo& op = find_op(name);
      for (const std::string& outline : outlines) {
        for (const Dtype dtype : {f32, bf16}) {
          check::Words words = check::plain_case(op, outline, dtype).value_or(check::Words());
          checker.check_call(op, words);
          words.at(0) = transposed(words.at(0));
          checker.check_call(op, words);
          checker.check_random(op, outline, dtype, generator);
          calls += 3;
        }
      }
    }
    EXPECT_THAT(checker.report().failures, testing::IsEmpty());
    EXPECT_GE(checker.report().passed, calls * 9 / 10);
  }

 private:
  /// f32[2,3] becomes f32[3,2].T.
  static std::string transposed(const std::string& word) {
    static const std::regex last_two(R"((\d+),(\d+)\]$)");
    return std::regex_replace(word, last_two, "$2,$1].T");
  }
};

TEST_P(CpuShapes, PointwiseOpsOnShortAndTransposedRows) {
  expect_agreement("add lt swiglu",
                   {"[700,6] [6]", "[70,72] [70,1]", "[3,37,128] [3,1,128]", "[37,150] [37,150]"});
  expect_agreement("cast", {"[700,3] dtype=f16", "[37,150] dtype=i32", "[50,40] dtype=bf16"});
  expect_agreement("ada_values", {"[2,36] [130,72]"});
  expect_agreement("pow", {"[9,37] 2", "[9,37] 3", "[9,37] -2", "[9,37] [9,37]"});
}

TEST_P(CpuShapes, ReductionsAlongAndAcrossLines) {
  expect_agreement("sum mean min argmax softmax cumsum",
                   {"[1100,6] axis=1", "[1100,6] axis=0", "[300,72] axis=1", "[300,72] axis=0",
                    "[5,1100] axis=0", "[2,9300] axis=1"});
  expect_agreement("sum argmin cumsum", {"[17000,33] axis=0"});
  expect_agreement("rms_norm layer_norm", {"[1100,6] [6]", "[37,72] [72]"});
}

TEST_P(CpuShapes, IndicesMoveRowsOrElements) {
  expect_agreement("embedding", {"[90,6] [700]", "[90,72] [3,40]", "[9,300] [4]"});
  expect_agreement("index_select", {"[90,6] [700] axis=0", "[700,6] [4] axis=1"});
  expect_agreement("index_add index_copy",
                   {"[90,6] [700] [700,6] axis=0", "[2,9,3,72] [30] [2,30,3,72] axis=1",
                    "[9,1100] [5] [5,1100] axis=0", "[700,6] [9] [700,9] axis=1"});
}

TEST_P(CpuShapes, RotationsTakeManyRowsAtOnce) {
  expect_agreement("rope", {"[700,6] [700]", "[19,5,150] [5] style=interleaved", "[19,5,150] [5]"});
  expect_agreement("rotate", {"[700,2] [700,1] [700,1]", "[3,37,150] [37,75] [75]"});
  expect_agreement("timestep_embedding", {"[700] dim=7", "[3,19] dim=150"});
}

TEST_P(CpuShapes, SmallAndVectorProducts) {
  expect_agreement("matmul", {"[9,40,40] [9,40,40]", "[1100,6] [6,1]", "[3,300,72] [3,72,1]",
                              "[1,1100] [1100,6]", "[1,2100] [2100,72]", "[2,1,70] [2,70,300]",
                              "[3,50000] [50000,1]", "[40,2100] [2100,35]"});
  expect_agreement("linear", {"[100,73] [70,73] bias=[70]", "[100,6] [50,6] bias=[50]",
                              "[300,500] [1,500] bias=[1]", "[1,20] [300,20] bias=[300]"});
}

INSTANTIATE_TEST_SUITE_P(, CpuShapes, testing::Values("best", "avx2", "portable"),
                         [](const auto& test) { return test.param; });

TEST(CpuShapesAtAnyThreadCount, GiveTheSameBits) {
  const auto with = [](const char* config) {
    const Tensor x = normal({20'000, 40}, f32, late_runtime(config).cpu());
    return std::tuple(value_bits(sum(x, {.axis = 0})), value_bits(cumsum(x, {.axis = 0})),
                      value_bits(matmul(x.slice(1, {0, 1}).transpose(0, 1), x)),
                      value_bits(softmax(x)), value_bits(pow(abs(x), x)));
  };
  EXPECT_TRUE(with("threads = 1") == with("threads = 7"));
}

}  // namespace
}  // namespace tensoryard::test
