#include "graph/recording.hpp"

#include <tensoryard/graph.hpp>

#include "runtime/device_state.hpp"
#include "runtime/errors.hpp"
#include "tensor/transfer.hpp"

namespace tensoryard {
namespace internal {

void Entry::replay() {
  current_context.purpose = purpose;
  if (launch) {
    launch->run_with(scratch, function, label);
  } else {
    copy_across(operands[0], result);
  }
}

void Recording::add_unplaced(const Tensor& tensor) {
  unplaced_.push_back(tensor);
  roots_.insert(&storage_of(tensor));
}

void Recording::add_alias(const Tensor& tensor) {
  if (roots_.contains(&root_of(tensor))) {
    unplaced_.push_back(tensor);
  }
}

// The app may catch a failure and go on, so an entry is added whole or not at all.
void Recording::add_kernel(const DevicePointer& device, const TyCall& call,
                           std::span<const Tensor* const> operands, Written written, TyRun function,
                           Label label) {
  Entry& entry = entries_.emplace_back();
  static_cast<Written&>(entry) = std::move(written);
  entry.function = function;
  entry.label = label;
  entry.purpose = context().purpose;
  entry.device = device;
  std::copy_n(call.options, call.option_count, entry.options.begin());
  try {
    entry.operands.reserve(operands.size());
    for (const Tensor* operand : operands) {
      const Tensor& kept = entry.operands.emplace_back(operand != nullptr ? *operand : Tensor());
      entry.pointers.push_back(operand != nullptr ? &kept : nullptr);
    }
    entry.launch.emplace(entry.device, entry.pointers, entry.result, call.user_data);
  } catch (...) {
    entries_.pop_back();
    throw;
  }
  entry.launch->set_options(std::span(entry.options).first(call.option_count), Dtype{call.working});
  if (entry.second) {
    entry.launch->add_second(entry.second);
  }
}

void Recording::add_copy(const Tensor& source, const Tensor& target) {
  std::vector operands{source};
  Entry& entry = entries_.emplace_back();
  entry.operands = std::move(operands);
  entry.result = target;
  entry.purpose = context().purpose;
}

void Recording::settle() {
  try {
    temporary_bytes_ = place(unplaced_, entries_);
    for (const Entry& entry : entries_) {
      entry.each_tensor(require_memory);
    }
    find_stretches();
  } catch (...) {  // nothing will ever write the results, so they must not be readable
    for (const Tensor& tensor : unplaced_) {
      storage_of(tensor).buffer = nullptr;
    }
    throw;
  }
  unplaced_ = std::vector<Tensor>();
  roots_.clear();
}

void Recording::find_stretches() {
  for (auto next = entries_.begin(); next != entries_.end();) {
    Entry& first = *next++;
    std::vector members{&first};
    if (first.launch &&
        (!first.device->scheduler.has_streams() || first.device->backend->begin_graph != nullptr)) {
      while (next != entries_.end() && next->device == first.device) {
        members.push_back(&*next++);
      }
    }
    acts_.push_back(members.size() > 1 ? Act(&stretches_.emplace_back(std::move(members)))
                                       : Act(&first));
  }
}

void Recording::replay() {
  const std::scoped_lock lock(mutex_);
  const ContextScope scope(Context::apart());
  if (context().recording != nullptr || context().profiler != nullptr) {
    std::ranges::for_each(entries_, &Entry::replay);
    return;
  }
  for (const Act& act : acts_) {
    std::visit([](auto* work) { work->replay(); }, act);
  }
}

}  // namespace internal

using namespace internal;

void Graph::replay() const {
  minding_heap([&] { recording_->replay(); });
}

std::int64_t Graph::size() const { return recording_->size(); }
std::int64_t Graph::temporary_bytes() const { return recording_->temporary_bytes(); }

Graph capture(const std::function<void()>& work) {
  if (context().recording != nullptr) {
    fail(ErrorCode::argument, "capture: this thread is already capturing");
  }
  auto recording = minding_heap([] { return std::make_shared<Recording>(); });
  {
    const ContextScope scope({.recording = recording.get()});
    work();
  }
  minding_heap([&] { recording->settle(); });
  return Graph(recording);
}

}  // namespace tensoryard
