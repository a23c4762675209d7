// A failure at every point of what a model's step does not reach: first uses, and destructors that
// meet work still queued on several streams.
#include <tensoryard/exchange.hpp>

#include "sabotage.hpp"

namespace tensoryard::test {
namespace {

/// The app's memory on the device, which it spoils as soon as it is told that it may.
struct Lender {
  Tensor lend(const Device& device) {
    memory = {1, 2};
    Tensor lent = borrow(::late::flipped(memory.data()), {2}, f32, device, {.release = [this] {
                           memory.fill(NAN);
                           --loans;
                         }});
    ++loans;
    return lent;
  }

  std::array<float, 2> memory{};
  int loans = 0;
};

/// It allocates nothing of its own.
Floats chores(const Runtime& runtime, Lender& lender) {
  const Device gpu = runtime.device("cuda:0");
  const Stream other = gpu.new_stream();
  const Tensor swap = pack(from_host(std::array{0.0F, 1.0F, 1.0F, 0.0F}, {2, 2}, gpu));
  const Tensor x = empty({2}, f32, gpu);
  {
    const Tensor lent = lender.lend(gpu);
    add(lent, lent, {.out = x});  // 2 4
    const StreamScope scope(other);
    add(x, lent, {.out = x});  // 3 6
  }
  {
    const Tensor large = zeros({20000}, f32, gpu);
    const StreamScope scope(other);
    add(x, large.slice(0, {0, 2}), {.out = x});
  }
  {
    const Graph graph = capture([&x, &swap] { add(linear(x, swap), x, {.out = x}); });
    for (int turn = 0; turn < 3; ++turn) {  // 36 36
      const StreamScope scope(turn == 0 ? gpu.stream() : other);
      graph.replay();
    }
  }
  const Tensor imported = import_tensor(runtime, export_tensor(x * x, false));  // 1296
  const Tensor sum = imported + x;
  gpu.trim();
  Tensor root;
  const auto take_root = [&] { root = sqrt(sum - x); };
  profile(std::ref(take_root));
  gpu.wait();
  return values(root.to(runtime.device("cuda:1")).flip(0));
}

struct RuntimeFaults : testing::TestWithParam<Fault> {
  Saboteur saboteur{GetParam()};
};

TEST_P(RuntimeFaults, InTheFirstUseOfEverything) {
  const Floats wanted{36, 36};
  saboteur.sweep([&](std::int64_t point) {
    Lender lender;
    const Runtime runtime = saboteur.runtime();
    const bool has_struck =
        saboteur.strikes(point, [&] { return chores(runtime, lender); }, wanted);
    if (runtime.devices()[0].refusal.empty()) {
      const Device gpu = runtime.device("cuda:0");
      gpu.trim();
      EXPECT_EQ(lender.loans, 0) << "at point " << point;
      EXPECT_EQ(gpu.memory().reserved, 0) << "at point " << point;
    }
    if (!saboteur.loses_device()) {
      EXPECT_EQ(chores(runtime, lender), wanted) << "after point " << point;
    }
    return has_struck;
  });
}
INSTANTIATE_TEST_SUITE_P(, RuntimeFaults, every_fault(), testing::PrintToStringParamName());

TEST(HeapFaults, ACaptureMayGoOnAfterOneAndAFailedOneLeavesNothingToRead) {
  Saboteur saboteur(Fault::heap_once);
  const std::vector parts(7, full({1}, 2));
  saboteur.sweep([&](std::int64_t point) {
    Tensor joined;
    const auto work = [&] {
      try {
        joined = concat(parts);
      } catch (const Error&) {
        joined = concat(parts);
      }
    };
    bool is_captured = false;
    const auto attempt = [&] {
      const Graph graph = capture(work);
      is_captured = true;
      graph.replay();
      return values(joined);
    };
    const bool has_struck = saboteur.strikes(point, std::ref(attempt), Floats(7, 2));
    if (!is_captured) {
      EXPECT_ERROR(values(joined), argument) << "at point " << point;
    }
    return has_struck;
  });
}

TEST(HeapFaults, CallsByNameAndTheWordingOfAnErrorGiveTypedErrorsToo) {
  Saboteur saboteur(Fault::heap_full);
  const Tensor x = counting({2});
  const std::vector<Value> operands{x, x};
  const auto work = [&] {
    try {
      add(x, x.unsqueeze(1).broadcast_to({2, 3}));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::shape) {
        throw;
      }
    }
    explain("add", operands);
    return values(call("add", operands)[0]);
  };
  saboteur.sweep([&](std::int64_t point) { return saboteur.strikes(point, work, {0, 2}); });
}

}  // namespace
}  // namespace tensoryard::test
