// Ends with a device tensor in a global, its runtime gone, and work still queued.
#include <tensoryard/tensoryard.hpp>

namespace ty = tensoryard;

namespace {
ty::Tensor kept;
}

int main() {  // NOLINT(bugprone-exception-escape): an exception should fail the test
  const ty::Runtime runtime;
  const ty::Tensor x =
      ty::from_host(std::vector<float>(100000, 2), {100000}, runtime.default_device());
  const bool is_right = ty::sum(x).item<float>() == 200000;
  kept = x * x;
  return is_right ? 0 : 1;
}
