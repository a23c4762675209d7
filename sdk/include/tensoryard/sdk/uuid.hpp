#pragma once

#include <tensoryard/plugin.h>

#include <cstring>

namespace tensoryard::sdk {

/// From 16 bytes. An older core has no room for them.
inline void set_uuid(TyDeviceInfo& info, const void* uuid) {
  if (info.size >= offsetof(TyDeviceInfo, uuid) + sizeof info.uuid) {
    std::memcpy(info.uuid, uuid, sizeof info.uuid);
  }
}

}  // namespace tensoryard::sdk
