#pragma once

#include <tensoryard/sdk/plugin.hpp>

namespace tensoryard::cuda {

/// How the devices are listed.
struct Listing {
  const char* kind;
  bool is_software = false;
};

/// Adds the backend and all its kernels.
void add_backend(sdk::Registrar& registrar, Listing listing);

}  // namespace tensoryard::cuda
