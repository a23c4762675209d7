// What the machine can do at best, on all threads. This file is compiled for the CPU that builds
// it, or for AVX2. A call moves `call_bytes` or does `call_operations`, as bench/cpu.py also has
// them.
#include <sys/mman.h>

#include <cstring>
#include <functional>
#include <thread>
#include <vector>

#include "contestant.hpp"

namespace bench {
namespace {

constexpr std::size_t call_bytes = std::size_t{1} << 30;
constexpr std::int64_t call_operations = std::int64_t{1} << 32;

#if defined(__AVX512F__)
using Vector [[gnu::vector_size(64)]] = float;
#elif defined(__AVX__)
using Vector [[gnu::vector_size(32)]] = float;
#else
using Vector [[gnu::vector_size(16)]] = float;
#endif

void keep(const auto& value) { asm volatile("" : : "m"(value) : "memory"); }

/// Runs share(thread) on each thread, once a call.
class Threads : public Work {
 public:
  Threads(int threads, std::function<void(int)> share)
      : threads_(threads), share_(std::move(share)) {}

  void run(std::int64_t calls) override {
    const auto work = [&](int thread) {
      for (std::int64_t call = 0; call < calls; ++call) {
        share_(thread);
      }
    };
    std::vector<std::jthread> others;
    for (int thread = 1; thread < threads_; ++thread) {
      others.emplace_back(work, thread);
    }
    work(0);
  }
  void read(std::span<std::byte> /*result*/) override {}

 private:
  int threads_;
  std::function<void(int)> share_;
};

std::unique_ptr<Work> memory_work(int threads, bool copies) {
  const std::shared_ptr<std::uint64_t> memory(
      static_cast<std::uint64_t*>(std::aligned_alloc(2 << 20, call_bytes)), std::free);
  madvise(memory.get(), call_bytes, MADV_HUGEPAGE);
  std::memset(memory.get(), 1, call_bytes);
  const std::size_t words = call_bytes / 128 / threads * 16;
  return std::make_unique<Threads>(threads, [=](int thread) {
    std::uint64_t* const own = memory.get() + (thread * words);
    if (copies) {
      std::memcpy(own, own + (words / 2), words / 2 * 8);
    } else {
      const auto* const vectors = reinterpret_cast<const volatile Vector*>(own);
      for (std::size_t index = 0; index < words * 8 / sizeof(Vector); ++index) {
        [[maybe_unused]] const Vector read = vectors[index];
      }
    }
  });
}

/// Fourteen independent chains of an instruction that does `per_lane` operations in each 32 bits.
std::unique_ptr<Work> arithmetic_work(int threads, int per_lane, auto instruction) {
  return std::make_unique<Threads>(threads, [=](int /*thread*/) {
    Vector operand{};
    operand += 1.2345678F;
    [&]<std::size_t... Chain>(std::index_sequence<Chain...>) {
      [&](auto... sums) {
        for (std::int64_t left = call_operations / threads; left > 0;
             left -= sizeof...(Chain) * per_lane * sizeof(Vector) / 4) {
          ((sums = instruction(sums, operand)), ...);
        }
        keep((sums + ...));
      }(operand * static_cast<float>(Chain)...);
    }(std::make_index_sequence<14>{});
  });
}

// NOLINTNEXTLINE(bugprone-macro-parentheses): assembly takes only a literal
#define TY_INSTRUCTION(name)                               \
  [](Vector sum, Vector x) {                               \
    asm volatile(name " %1, %1, %0" : "+v"(sum) : "v"(x)); \
    return sum;                                            \
  }

/// AVX2 multiplies and adds in two instructions.
#define TY_TWO_INSTRUCTIONS(multiply, add)                                                         \
  [](Vector sum, Vector x) {                                                                       \
    Vector product;                                                                                \
    asm volatile(multiply " %2, %2, %1\n" add " %1, %0, %0" : "+v"(sum), "=&v"(product) : "v"(x)); \
    return sum;                                                                                    \
  }

}  // namespace

std::unique_ptr<Work> make_work(const Task& task) {
  if (task.op == "read" || task.op == "copy") {
    return memory_work(task.threads, task.op == "copy");
  }
#ifdef __AVX512VNNI__
  if (task.op == "int8") {
    return arithmetic_work(task.threads, 8, TY_INSTRUCTION("vpdpbusd"));
  }
  if (task.op == "int16") {
    return arithmetic_work(task.threads, 4, TY_INSTRUCTION("vpdpwssd"));
  }
#elif defined(__AVX2__)
  if (task.op == "int8") {
    return arithmetic_work(task.threads, 8, TY_TWO_INSTRUCTIONS("vpmaddubsw", "vpaddw"));
  }
  if (task.op == "int16") {
    return arithmetic_work(task.threads, 4, TY_TWO_INSTRUCTIONS("vpmaddwd", "vpaddd"));
  }
#endif
#ifdef __AVX512BF16__
  if (task.op == "bf16") {
    return arithmetic_work(task.threads, 4, TY_INSTRUCTION("vdpbf16ps"));
  }
#endif
  return task.op == "f32"
             ? arithmetic_work(task.threads, 2, [](Vector sum, Vector x) { return (sum * x) + x; })
             : nullptr;
}

}  // namespace bench
