#include "backend.hpp"

namespace {

void start(tensoryard::sdk::Registrar& registrar) {
  tensoryard::cuda::add_backend(registrar, {.kind = "cuda"});
}

}  // namespace

const TyPlugin* tensoryard_plugin() { return tensoryard::sdk::plugin<start>("cuda"); }
