#include "graph/stretch.hpp"

#include "graph/recording.hpp"
#include "runtime/runtime_state.hpp"

namespace tensoryard::internal {
namespace {

void keep_distinct(std::vector<Uses*>& list) {
  std::ranges::sort(list);
  list.erase(std::ranges::unique(list).begin(), list.end());
}

}  // namespace

Stretch::Recorded::~Recorded() {
  if (handle != nullptr) {
    uses[0].stream->backend.release_graph(handle);
  }
}

Stretch::Stretch(std::vector<Entry*> entries)
    : entries_(std::move(entries)), device_(*entries_[0]->device) {
  for (const Entry* entry : entries_) {
    entry->launch->list_uses(entry->scratch, read_, written_);
  }
  keep_distinct(read_);
  keep_distinct(written_);
}

Stretch::~Stretch() {
  for (Runner& runner : runners_) {
    release(runner);
  }
}

void Stretch::replay() {
  if (!device_.scheduler.has_streams()) {
    queue_each(nullptr, nullptr);
    return;
  }
  const StreamPointer& stream = device_.current_stream();
  Runner& runner = runner_on(stream);
  std::optional<Error> hindrance;
  device_.scheduler.submit(stream, read_, written_, [&] {
    if (++runner.runs == 2) {
      try {
        record(runner);
      } catch (const Error& error) {  // if it is no matter of graphs, it comes again below
        hindrance = error;
      }
    }
    if (runner.graph != nullptr) {
      runner.graph->uses[0].last = stream->submitted;
      call_plugin(device_.name, device_.backend->run_graph, runner.graph->handle);
    } else {
      queue_each(stream->handle, stream->native);
    }
  });
  if (hindrance) {
    device_.runtime.log.write(
        LogLevel::warn,
        fmt::format("replay launches each kernel, for lack of a graph: {}", hindrance->what()));
  }
}

Stretch::Runner& Stretch::runner_on(const StreamPointer& stream) {
  const auto found = std::ranges::find(runners_, stream, &Runner::stream);
  if (found != runners_.end()) {
    return *found;
  }
  const auto dropped = std::ranges::partition(
      runners_, [](const Runner& runner) { return !runner.stream->is_sealed; });
  for (Runner& runner : dropped) {
    release(runner);
  }
  runners_.erase(dropped.begin(), dropped.end());
  return runners_.emplace_back(Runner{stream});
}

void Stretch::release(Runner& runner) noexcept {
  if (runner.graph != nullptr) {
    device_.scheduler.after(std::move(runner.graph));
  }
}

void Stretch::record(Runner& runner) {
  const TyBackend& backend = *device_.backend;
  const auto agrees = [&](auto function, void** result) {
    TyError error{};
    const TyStatus status = function(runner.stream->handle, result, &error);
    if (status != TY_OK && status != TY_DECLINED) {
      raise(status, device_.name, error);
    }
    return status == TY_OK;
  };
  void* native = nullptr;
  void* handle = nullptr;
  auto graph = std::make_unique<Recorded>(runner.stream);
  if (!agrees(backend.begin_graph, &native)) {
    return;
  }
  try {
    queue_each(runner.stream->handle, native);
  } catch (...) {
    if (TyError ignored{}; backend.end_graph(runner.stream->handle, &handle, &ignored) == TY_OK) {
      graph->handle = handle;
    }
    throw;
  }
  if (agrees(backend.end_graph, &handle)) {
    graph->handle = handle;
    runner.graph = std::move(graph);
  }
}

void Stretch::queue_each(void* stream, void* native) {
  for (Entry* entry : entries_) {
    entry->launch->queue_on(stream, native, entry->scratch, entry->function, entry->label.op);
  }
}

}  // namespace tensoryard::internal
