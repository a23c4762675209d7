// Random ops on random views and dtypes, against the reference kernels.
#include "check/checker.hpp"
#include "support/support.hpp"

namespace tensoryard::test {
namespace {

/// Sometimes changes a digit, which mostly makes the shapes disagree.
std::string perhaps_spoiled(std::string outline, std::mt19937& generator) {
  const std::size_t end = outline.find(']', generator() % outline.size());
  if (generator() % 5 == 0 && end != std::string::npos && outline[end - 1] != '[') {
    outline[end - 1] = static_cast<char>('1' + (generator() % 9));
  }
  return outline;
}

TEST(Property, RandomCallsMatchTheReferenceAndExplainSucceedsExactlyWhenTheyDo) {
  check::Checker checker(runtime(), device());
  std::mt19937 generator(20270102);
  for (int round = 0; round < 1500; ++round) {
    const OpInfo& op = *ops()[generator() % ops().size()];
    const std::string outline(op.cases[generator() % op.cases.size()]);
    checker.check_random(op, perhaps_spoiled(outline, generator), std::nullopt, generator);
  }
  EXPECT_THAT(checker.report().failures, testing::IsEmpty());
  EXPECT_GT(checker.report().passed, 1200);
}

}  // namespace
}  // namespace tensoryard::test
