#pragma once

#include <tensoryard/config.hpp>

namespace tensoryard::internal {

/// The config with the environment applied, and its default thread count worked out.
Config settled(Config config);

/// Where an entry such as "devices.cuda" was written, to start an error with.
std::string origin_of(const Config& config, const std::string& entry);

/// A name as it is compared: in lower case, with no spaces round it.
std::string normalized(std::string_view name);

}  // namespace tensoryard::internal
