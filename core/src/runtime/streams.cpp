#include "runtime/streams.hpp"

#include <thread>

#include "runtime/errors.hpp"

namespace tensoryard::internal {
namespace {

Use& use_on(Uses& uses, const StreamPointer& stream) {
  const auto found = std::ranges::find(uses, stream, &Use::stream);
  if (found != uses.end()) {
    return *found;
  }
  const auto is_over = [](const Use& use) { return use.is_vetted() && use.has_ended(); };
  uses.erase(std::ranges::remove_if(uses, is_over).begin(), uses.end());
  return uses.emplace_back(Use{stream});
}

/// For clean-up, which has nobody to tell.
void ignoring_errors(auto body) noexcept {
  try {
    body();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
}

bool has_ended(const Cleanup& cleanup) {
  return std::ranges::all_of(cleanup.awaited, &Use::has_ended);
}

}  // namespace

StreamState::StreamState(const TyBackend& backend, void* device, void* const* adopted,
                         std::string_view name)
    : backend(backend), native(adopted != nullptr ? *adopted : nullptr) {
  call_plugin(name, backend.open_stream, device, adopted != nullptr ? 1 : 0, &native, &handle);
}

void merge(Uses& uses, std::span<const Use> other) {
  for (const Use& added : other) {
    Use& use = use_on(uses, added.stream);
    use.last = std::max(use.last, added.last);
    use.last_write = std::max(use.last_write, added.last_write);
  }
}

Scheduler::Scheduler(const TyBackend* backend, void* device, std::string name)
    : backend_(backend), device_(device), name_(std::move(name)) {
  if (backend != nullptr && backend->open_stream != nullptr) {
    default_ = open(nullptr);
  }
}

Scheduler::~Scheduler() { finish_cleanups(); }

StreamPointer Scheduler::open(void* const* adopted) {
  require_own_process();
  auto stream = std::make_shared<StreamState>(*backend_, device_, adopted, name_);
  const std::scoped_lock lock(mutex_);
  std::erase_if(streams_, [](const auto& known) { return known.expired(); });
  streams_.push_back(stream);
  return stream;
}

void Scheduler::seal(StreamState& stream) noexcept {
  const std::scoped_lock lock(mutex_);
  ignoring_errors([&] { signal(stream, stream.submitted); });
  stream.is_sealed = true;
}

// Uses are recorded before the work is queued, so a kernel that fails half-way is covered too.
void Scheduler::before_submission(const StreamPointer& stream, std::span<Uses* const> read,
                                  std::span<Uses* const> written) {
  require_own_process();
  take_fault(*stream);
  Uses doubted;
  const auto come_after = [&](const Use& use, std::uint64_t counter) {
    if (use.stream == stream) {
      return false;
    }
    follow(*stream, *use.stream, counter);
    if (!use.is_vetted()) {
      vet(*use.stream);
    }
    return !use.is_vetted();
  };
  for (const Uses* uses : read) {
    for (const Use& use : *uses) {
      if (come_after(use, use.last_write)) {
        merge(doubted, std::array{Use{use.stream, use.last_write, use.last_write}});
      }
    }
  }
  for (const Uses* uses : written) {
    for (const Use& use : *uses) {
      come_after(use, use.last);
    }
  }
  const std::uint64_t counter = ++stream->submitted;
  for (Uses* uses : read) {
    use_on(*uses, stream).last = counter;
  }
  for (Uses* uses : written) {
    merge(*uses, {doubted.data(), doubted.size()});
    Use& use = use_on(*uses, stream);
    use.last = use.last_write = counter;
  }
}

void Scheduler::note_use(const StreamPointer& stream, Uses& uses) noexcept {
  try {
    const std::scoped_lock lock(mutex_);
    const std::uint64_t counter = ++stream->submitted;
    Use& use = use_on(uses, stream);
    use.last = use.last_write = counter;
  } catch (const std::exception&) {  // no room; but work that has ended needs no record
    drain(*stream);
  }
}

void Scheduler::require_own_process() const {
  if (process_.is_inherited()) [[unlikely]] {
    fail(ErrorCode::device_lost, "{} was started before a fork, so the child cannot use it", name_);
  }
}

void Scheduler::follow(StreamState& stream, StreamState& leader, std::uint64_t counter) {
  if (backend_->reached(leader.handle) >= counter) {
    return;
  }
  const std::uint64_t value = signal(leader, counter);
  if (backend_->follow != nullptr) {
    call_plugin(name_, backend_->follow, stream.handle, leader.handle, value);
  } else {
    call_plugin(name_, backend_->wait, leader.handle, value);
  }
}

/// Gives a signalled value that is at least `counter`.
std::uint64_t Scheduler::signal(StreamState& stream, std::uint64_t counter) {
  require_own_process();
  if (stream.signalled < counter) {
    call_plugin(name_, backend_->signal, stream.handle, stream.submitted);
    stream.signalled = stream.submitted;
  }
  return stream.signalled;
}

std::uint64_t Scheduler::signal_all(StreamState& stream) {
  const std::scoped_lock lock(mutex_);
  return signal(stream, stream.submitted);
}

void Scheduler::lend(const StreamPointer& stream, Uses& uses, StreamState& reader,
                     std::uint64_t value) {
  const std::scoped_lock lock(mutex_);
  call_plugin(name_, backend_->follow, stream->handle, reader.handle, value);
  use_on(uses, stream).last = ++stream->submitted;
}

void Scheduler::block_on(StreamState& stream, std::uint64_t counter) {
  std::unique_lock lock(mutex_);
  counter = std::min(counter, stream.submitted);
  const std::uint64_t value = signal(stream, counter);
  lock.unlock();
  if (backend_->reached(stream.handle) < counter) {
    call_plugin(name_, backend_->wait, stream.handle, value);
    // Asking now spares the driver a question later, when an app's own capture may forbid one.
    backend_->reached(stream.handle);
  }
}

void Scheduler::take_fault(StreamState& stream) {
  if (backend_->take_fault != nullptr) {
    call_plugin(name_, backend_->take_fault, stream.handle);
  }
}

void Scheduler::vet(StreamState& stream) {
  require_own_process();
  const std::uint64_t ended = backend_->reached(stream.handle);
  take_fault(stream);
  stream.vetted = ended;
}

void Scheduler::wait(const StreamPointer& stream) {
  if (stream) {
    block_on(*stream, UINT64_MAX);
    check(stream);
  }
}

void Scheduler::wait_for_all() {
  for (const StreamPointer& stream : live_streams()) {
    block_on(*stream, UINT64_MAX);
  }
  check_all();
}

void Scheduler::check(const StreamPointer& stream) {
  if (stream) {
    run_due_cleanups();
    const std::scoped_lock lock(mutex_);
    vet(*stream);
  }
}

void Scheduler::check(const Uses& uses) {
  const std::scoped_lock lock(mutex_);
  for (const Use& use : uses) {
    if (!use.is_vetted()) {
      vet(*use.stream);
    }
  }
}

void Scheduler::check_all() {
  for (const StreamPointer& stream : live_streams()) {
    check(stream);
  }
}

// A backend may lack the memory to signal or wait just now, and its work goes on all the same.
bool Scheduler::drain(StreamState& stream, std::uint64_t counter) noexcept {
  for (int attempt = 0; attempt < 100; ++attempt) {
    try {
      block_on(stream, counter);
      return true;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::device_lost) {
        return true;
      }
    }
    std::this_thread::sleep_for(std::chrono::microseconds(100 * attempt));
  }
  return false;
}

bool Scheduler::drain(const Uses& uses) noexcept {
  return std::ranges::all_of(uses, [&](const Use& use) { return drain(*use.stream, use.last); });
}

void Scheduler::after(std::unique_ptr<Cleanup> cleanup) noexcept {
  if (has_ended(*cleanup)) {
    return;
  }
  const std::scoped_lock lock(mutex_);
  for (const Use& use : cleanup->awaited) {
    ignoring_errors([&] { signal(*use.stream, use.last); });
  }
  cleanups_.push_back(*cleanup.release());
  has_cleanups_ = true;
}

// Cleanups run without the lock, since they are the app's code.
void Scheduler::run_due_cleanups() {
  if (!has_cleanups_.load(std::memory_order_relaxed)) {
    return;
  }
  boost::intrusive::list<Cleanup> due;
  std::unique_lock lock(mutex_);
  cleanups_.remove_and_dispose_if(has_ended, [&](Cleanup* cleanup) { due.push_back(*cleanup); });
  has_cleanups_ = !cleanups_.empty();
  lock.unlock();
  due.clear_and_dispose(std::default_delete<Cleanup>());
}

void Scheduler::finish_cleanups() noexcept {
  std::unique_lock lock(mutex_);
  boost::intrusive::list<Cleanup> taken(std::move(cleanups_));
  lock.unlock();
  taken.remove_and_dispose_if([&](const Cleanup& cleanup) { return drain(cleanup.awaited); },
                              std::default_delete<Cleanup>());
  lock.lock();
  cleanups_.splice(cleanups_.begin(), taken);
  has_cleanups_ = !cleanups_.empty();
}

std::vector<StreamPointer> Scheduler::live_streams() {
  const std::scoped_lock lock(mutex_);
  std::vector<StreamPointer> live;
  for (const auto& known : streams_) {
    if (StreamPointer stream = known.lock()) {
      live.push_back(std::move(stream));
    }
  }
  return live;
}

}  // namespace tensoryard::internal
