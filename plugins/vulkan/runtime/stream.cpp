#include "runtime/stream.hpp"

#include <cstring>

namespace tensoryard::vulkan {
namespace {

/// The host runs no further ahead than this many batches.
constexpr std::size_t most_running = 8;
/// A submission costs about as long as a GPU takes to move a few MiB. A batch with `worth` bytes of
/// traffic is submitted if the GPU may run out of work.
constexpr std::int64_t worth = std::int64_t{32} << 20;

}  // namespace

Stream::Stream(Gpu& gpu) : gpu_(gpu), queue_(gpu.next_queue()), objects_(new Objects) {
  objects_->timeline = gpu.spare_timeline();
  submitted_ = objects_->timeline->getCounterValue();
}

// The core signals a stream's last work before it lets go of the stream, so that is submitted.
Stream::~Stream() {
  if (!is_exiting()) {
    TyError ignored;
    sdk::guard(&ignored, [&] { attempt("close a stream", [&] { await(submitted_); }); });
  }
}

void Stream::signal(std::uint64_t value) {
  gpu_.use("submit work", [&] {
    const std::scoped_lock lock(mutex_);
    signalled_ = value;
    if (!objects_->open.empty()) {
      submit();
    } else {
      (objects_->running.empty() ? reached_ : objects_->running.back().counter) = value;
    }
  });
}

// A failure shows at the `wait` that follows.
std::uint64_t Stream::reached() noexcept {
  const std::scoped_lock lock(mutex_);
  TyError ignored;
  sdk::guard(&ignored, [&] { gpu_.use("poll a stream", [&] { retire(); }); });
  return reached_;
}

void Stream::wait(std::uint64_t value) {
  gpu_.use("finish the queued work", [&] {
    if (const std::optional moment = moment_of(value)) {
      await(moment->value);
      const std::scoped_lock lock(mutex_);
      retire();
    }
  });
}

void Stream::follow(sdk::Stream& leader, std::uint64_t value) {
  gpu_.use("order two streams", [&] {
    if (std::optional moment = static_cast<Stream&>(leader).moment_of(value)) {
      std::unique_lock lock(mutex_);
      recording(lock).await(std::move(*moment));
    }
  });
}

void Stream::take_fault() {
  if (has_fault_) [[unlikely]] {
    const std::scoped_lock lock(mutex_);
    has_fault_ = false;
    throw sdk::Failure(*fault_);
  }
}

void* Stream::begin_graph() {
  graph_ = std::make_unique<Graph>(*this);
  return native();
}

std::unique_ptr<sdk::Graph> Stream::end_graph() {
  std::unique_ptr<Graph> graph = std::move(graph_);
  gpu_.use("record a graph", [&] { graph->finish(gpu_); });
  return graph;
}

void Stream::copy(const TyCopy& copy) {
  gpu_.use("copy", [&] {
    Address place = address_of(copy.buffer) + copy.byte_offset;
    std::span host(static_cast<std::byte*>(copy.host), copy.bytes);
    const Buffer& buffer = gpu_.holder_of({place, place + host.size()});
    std::unique_lock lock(mutex_);
    retire();
    if (buffer.mapped() != nullptr && objects_->open.empty() && objects_->running.empty()) {
      std::byte* const mapped = buffer.mapped() + (place - buffer.range().first);
      std::memcpy(copy.is_upload != 0 ? mapped : host.data(),
                  copy.is_upload != 0 ? host.data() : mapped, host.size());
      return;
    }
    try {
      while (!host.empty()) {
        Batch& batch = recording(lock);
        const std::int64_t bytes = batch.stage(buffer, place, host, copy.is_upload != 0);
        place += bytes;
        host = host.subspan(bytes);
        if (batch.is_full()) {
          submit();
        }
      }
    } catch (...) {  // the caller will free the memory that the pieces so far are bound for
      if (!gpu_.has_ended() && lock.owns_lock()) {
        await(submitted_);
        retire();
      }
      throw;
    }
  });
}

void Stream::queue(const Dispatch& dispatch) {
  gpu_.use("queue a kernel", [&] {
    for (const std::span ranges : {dispatch.read, dispatch.written}) {
      std::ranges::for_each(ranges, [&](Range range) { gpu_.holder_of(range); });
    }
    const vk::Pipeline pipeline = gpu_.pipelines.get(dispatch.shader, dispatch.constants);
    if (graph_) {
      graph_->add(pipeline, dispatch);
      return;
    }
    std::unique_lock lock(mutex_);
    Batch& batch = recording(lock);
    batch.dispatch(pipeline, dispatch);
    if (batch.traffic() >= worth) {
      retire();
    }
    if (batch.is_full() ||
        batch.traffic() >= (objects_->running.size() < 2 ? worth : most_traffic)) {
      submit();
    }
  });
}

// What the open batch awaits holds back all later submissions too.
void Stream::run(Episode& episode) {
  gpu_.use("run a graph", [&] {
    std::unique_lock lock(mutex_);
    if (!objects_->open.empty()) {
      submit();
    }
    make_room(lock);
    objects_->open.push_back({episode.idle_batch(gpu_)});
    submit();
  });
}

std::optional<Moment> Stream::moment_of(std::uint64_t value) {
  const std::scoped_lock lock(mutex_);
  for (const Turn& turn : objects_->running) {
    if (reached_ < value && turn.counter >= value) {
      return Moment{objects_->timeline, turn.serial};
    }
  }
  return std::nullopt;
}

void Stream::await(std::uint64_t serial) {
  const vk::SemaphoreWaitInfo moment{
      .semaphoreCount = 1, .pSemaphores = &**objects_->timeline, .pValues = &serial};
  while (gpu_.device.waitSemaphores(moment, UINT64_MAX) == vk::Result::eTimeout) {
  }
}

void Stream::make_room(std::unique_lock<std::mutex>& lock) {
  if (objects_->running.size() >= most_running) {
    const std::uint64_t oldest = objects_->running.front().serial;
    lock.unlock();
    await(oldest);
    lock.lock();
  }
  retire();
}

Batch& Stream::recording(std::unique_lock<std::mutex>& lock) {
  auto& [timeline, open, running, idle] = *objects_;
  if (open.empty()) {
    make_room(lock);
    if (idle.empty()) {
      idle.push_back({std::make_shared<Batch>(gpu_)});
    }
    idle.front().batch->begin();
    open.splice(open.end(), idle, idle.begin());
  }
  return *open.front().batch;
}

// Work that cannot be submitted is gone, and later results would be wrong without it.
void Stream::submit() {
  Turn& turn = objects_->open.front();
  try {
    turn.batch->submit(queue_, {objects_->timeline, submitted_ + 1});
  } catch (const std::exception& error) {
    gpu_.lose();
    throw sdk::Failure(TY_DEVICE_LOST, std::string("the device is lost: ") + error.what());
  }
  turn.serial = ++submitted_;
  turn.counter = signalled_;
  objects_->running.splice(objects_->running.end(), objects_->open);
}

void Stream::retire() {
  auto& [timeline, open, running, idle] = *objects_;
  const std::uint64_t ended = running.empty() ? 0 : timeline->getCounterValue();
  while (!running.empty() && running.front().serial <= ended) {
    if (std::optional fault = running.front().batch->retire(); fault && !has_fault_) {
      fault_ = std::move(fault);
      has_fault_ = true;
    }
    reached_ = running.front().counter;
    if (running.front().batch->is_fixed()) {
      running.pop_front();
    } else {
      idle.splice(idle.begin(), running, running.begin());
    }
  }
}

}  // namespace tensoryard::vulkan
