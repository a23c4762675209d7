#include "runtime/backend.hpp"

#include <bit>

#include "runtime/runtime_state.hpp"

namespace tensoryard::internal {

Backend::Backend(RuntimeState& runtime, std::string plugin, const TyBackend& table)
    : runtime_(runtime),
      plugin_(std::move(plugin)),
      kind_(table.kind != nullptr ? table.kind : ""),
      table_(table) {
  const auto all = [](auto... functions) { return ((functions != nullptr) && ...); };
  if (!is_plain_name(kind_) || !all(table.count, table.describe, table.open, table.close,
                                    table.allocate, table.release, table.copy)) {
    fail(ErrorCode::plugin, "its backend '{}' lacks a lower-case kind or a function of level 1",
         kind_);
  }
  if (table.open_stream != nullptr &&
      !all(table.close_stream, table.signal, table.reached, table.wait)) {
    fail(ErrorCode::plugin, "its backend '{}' has only part of level 2", kind_);
  }
  const auto any = [](auto... functions) { return ((functions != nullptr) || ...); };
  if (any(table.begin_graph, table.end_graph, table.run_graph, table.release_graph) &&
      !all(table.open_stream, table.begin_graph, table.end_graph, table.run_graph,
           table.release_graph)) {
    fail(ErrorCode::plugin,
         "its backend '{}' has only some of the functions for graphs, or has them without streams",
         kind_);
  }
  table_.kind = kind_.c_str();
}

std::vector<DeviceInfo> Backend::list() {
  const std::scoped_lock lock(mutex_);
  probe();
  if (absence_) {
    return {{.name = kind_, .refusal = absence_->what()}};
  }
  std::vector<DeviceInfo> devices;
  devices.reserve(slots_.size());
  for (const Slot& slot : slots_) {
    devices.push_back(
        {.name = fmt::format("{}:{}", kind_, devices.size()),
         .description = {slot.info.description,
                         strnlen(slot.info.description, sizeof slot.info.description)},
         .memory = slot.info.memory,
         .is_software = slot.info.is_software != 0,
         .refusal = slot.failure ? slot.failure->what() : "",
         .uuid = std::ranges::any_of(slot.info.uuid, std::identity{})
                     ? fmt::format("{:02x}", fmt::join(slot.info.uuid, ""))
                     : ""});
  }
  return devices;
}

DeviceState& Backend::start(std::optional<int> index) {
  const std::scoped_lock lock(mutex_);
  probe();
  if (absence_) {
    throw Error(*absence_);
  }
  if (index >= std::ssize(slots_)) {
    fail(ErrorCode::device, "there is no {}:{}; the last is {}:{}", kind_, index.value_or(0), kind_,
         slots_.size() - 1);
  }
  std::optional<Error> failure;
  for (int candidate = 0; candidate < std::ssize(slots_); ++candidate) {
    if (index ? candidate == *index : slots_[candidate].info.is_software == 0) {
      if (DeviceState* const device = try_start(candidate)) {
        return *device;
      }
      failure = slots_[candidate].failure;
    }
  }
  if (failure) {
    throw Error(*failure);
  }
  fail(ErrorCode::device,
       "{0}: its devices run in software; to use one, name it with its index, as in {0}:0", kind_);
}

void Backend::probe() {
  if (slots_.empty()) {
    attempt(absence_, [&] {
      std::int32_t count = 0;
      call_plugin(kind_, table_.count, table_.user_data, &count);
      if (count <= 0) {
        fail(ErrorCode::device, "{}: it found no device", kind_);
      }
      slots_.resize(count);
    });
  }
  for (int index = 0; index < std::ssize(slots_); ++index) {
    if (Slot& slot = slots_[index]; !slot.is_described) {
      attempt(slot.failure, [&] {
        const std::string name = fmt::format("{}:{}", kind_, index);
        call_plugin(name, table_.describe, table_.user_data, index, &slot.info);
        if (std::popcount(static_cast<std::uint64_t>(slot.info.alignment)) > 1) {
          fail(ErrorCode::backend, "{}: its alignment, {}, is no power of two", name,
               slot.info.alignment);
        }
        slot.is_described = true;
      });
    }
  }
}

DeviceState* Backend::try_start(int index) {
  Slot& slot = slots_[index];
  if (slot.is_described && !slot.device) {
    attempt(slot.failure, [&] {
      slot.device = std::make_unique<DeviceState>(runtime_, table_, index, slot.info);
    });
  }
  return slot.device.get();
}

// Hardware that is simply not there is no cause for a warning; hardware that fails is.
void Backend::attempt(std::optional<Error>& failure, const std::function<void()>& step) const {
  if (failure && failure->code() != ErrorCode::out_of_memory) {
    return;
  }
  try {
    step();
    failure.reset();
  } catch (const Error& error) {
    failure = error;
    runtime_.log.write(error.code() == ErrorCode::device ? LogLevel::info : LogLevel::warn,
                       error.what());
  }
}

}  // namespace tensoryard::internal
