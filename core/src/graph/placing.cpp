// The memory of a recording. A tensor that the app still holds gets its own. The rest are
// temporaries, which lie in one arena for each device.
#include <map>
#include <ranges>
#include <unordered_map>

#include "graph/recording.hpp"
#include "runtime/device_state.hpp"

namespace tensoryard::internal {
namespace {

struct Life {
  std::int32_t known_references = 1;   // the list's, its aliases' and the entries'
  bool is_held = false;                // by the app
  std::int64_t first = -1, last = -1;  // entries
  std::int64_t offset = 0;
};

using Lives = std::unordered_map<const Storage*, Life>;

Lives lives_of(const std::vector<Tensor>& unplaced, const std::deque<Entry>& entries) {
  Lives lives;
  for (const Tensor& tensor : unplaced) {
    lives[&storage_of(tensor)];
    if (const Tensor& aliased = static_cast<ForeignStorage&>(storage_of(tensor)).aliased) {
      ++lives[&storage_of(aliased)].known_references;
    }
  }
  for (std::int64_t index = 0; index < std::ssize(entries); ++index) {
    entries[index].each_tensor([&](const Tensor& tensor) {
      if (const auto own = lives.find(&storage_of(tensor)); own != lives.end()) {
        ++own->second.known_references;
        Life& root = lives[&root_of(tensor)];
        root.first = root.first < 0 ? index : root.first;
        root.last = index;
      }
    });
  }
  for (const Tensor& tensor : unplaced) {
    const Storage& storage = storage_of(tensor);
    lives[&root_of(tensor)].is_held |= storage.references > lives[&storage].known_references;
  }
  return lives;
}

/// Gives each temporary the lowest place that is free for all its life, and returns the end.
std::int64_t arrange(std::vector<Storage*>& temporaries, Lives& lives, std::int64_t alignment) {
  std::ranges::stable_sort(temporaries, {}, [&](Storage* storage) { return lives[storage].first; });
  struct Tenant {
    std::int64_t end, last;
  };
  std::map<std::int64_t, Tenant> tenants;  // by offset
  std::int64_t total = 0;
  for (const Storage* storage : temporaries) {
    Life& life = lives[storage];
    std::erase_if(tenants, [&](const auto& tenant) { return tenant.second.last < life.first; });
    const std::int64_t bytes = sdk::round_up(storage->bytes, alignment);
    for (const auto& [offset, tenant] : tenants) {
      if (offset - life.offset >= bytes) {
        break;
      }
      life.offset = tenant.end;
    }
    tenants[life.offset] = {life.offset + bytes, life.last};
    total = std::max(total, life.offset + bytes);
  }
  return total;
}

void put_in(Storage& storage, const Tensor& memory, std::int64_t offset) {
  storage.buffer = storage_of(memory).buffer;
  storage.byte_offset = storage_of(memory).byte_offset + offset;
  storage.origin = Storage::Origin::alias;
  static_cast<ForeignStorage&>(storage).aliased = memory;
}

}  // namespace

std::int64_t place(const std::vector<Tensor>& unplaced, const std::deque<Entry>& entries) {
  Lives lives = lives_of(unplaced, entries);
  std::map<DeviceState*, std::vector<Storage*>> temporaries;
  std::vector<Storage*> aliases;
  for (const Tensor& tensor : unplaced) {
    Storage& storage = storage_of(tensor);
    if (storage.origin == Storage::Origin::alias) {
      aliases.push_back(&storage);
    } else if (lives[&storage].is_held) {
      put_in(storage, allocate({storage.bytes}, u8, storage.device, false), 0);
    } else if (lives[&storage].first >= 0) {
      temporaries[storage.device.get()].push_back(&storage);
    }
  }
  std::int64_t total = 0;
  for (auto& [device, storages] : temporaries) {
    const std::int64_t bytes = arrange(storages, lives, device->pool.alignment());
    const Tensor arena = allocate({bytes}, u8, storages[0]->device, false);
    for (Storage* storage : storages) {
      put_in(*storage, arena, lives[storage].offset);
    }
    total += bytes;
  }
  for (Storage* alias : aliases) {
    put_in(*alias, Tensor(static_cast<ForeignStorage*>(alias)->aliased), 0);
  }
  return total;
}

}  // namespace tensoryard::internal
