// A small add from C++, in inference mode, with its result allocated.
#include <ATen/ops/add.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/InferenceMode.h>

#include "contestant.hpp"

namespace bench {
namespace {

class Add : public Work {
 public:
  explicit Add(const Task& task) : a_(copy_of(task.operands[0])), b_(copy_of(task.operands[1])) {}

  void run(std::int64_t calls) override {
    const c10::InferenceMode without_autograd;
    for (std::int64_t call = 0; call < calls; ++call) {
      at::add(a_, b_);
    }
  }
  void read(std::span<std::byte> result) override {
    std::memcpy(result.data(), at::add(a_, b_).data_ptr(), result.size());
  }

 private:
  static at::Tensor copy_of(const Operand& operand) {
    const c10::InferenceMode without_autograd;
    return at::from_blob(operand.data, {operand.shape[0]}).clone();
  }

  at::Tensor a_;
  at::Tensor b_;
};

}  // namespace

std::unique_ptr<Work> make_work(const Task& task) { return std::make_unique<Add>(task); }

}  // namespace bench
