// A device that is as awkward as the ABI allows. Its handles are not addresses, fresh and freed
// memory is poisoned, and a stream does no work until something waits for it.
#pragma once

#include <cstdlib>
#include <deque>
#include <functional>
#include <iostream>
#include <mutex>
#include <optional>
#include <tensoryard/sdk/plugin.hpp>
#include <utility>

#include "counts.hpp"

namespace late {

namespace sdk = tensoryard::sdk;

/// For the ABI's rules that the core must keep.
inline void require(bool holds, const char* breach) {
  if (!holds) {
    std::cerr << "late: " << breach << '\n';
    std::abort();
  }
}

using Work = std::function<void()>;

/// What a device and its streams share.
struct Hardware {
  /// Starts each function that may fail.
  void enter(bool is_allocation = false) {
    const std::scoped_lock lock(mutex);
    if (is_lost) {
      throw sdk::Failure(TY_DEVICE_LOST, "it fell off the bus");
    }
    if (sabotage.only_allocations && !is_allocation) {
      return;
    }
    const std::int64_t left = sabotage.calls_left.fetch_sub(1, std::memory_order_relaxed);
    if (left == 0 || (left < 0 && sabotage.only_allocations)) {
      is_lost = sabotage.status == TY_DEVICE_LOST;
      throw sdk::Failure(sabotage.status, "it was sabotaged");
    }
  }

  Sabotage& sabotage;
  std::recursive_mutex mutex;
  bool is_lost = false;
};

/// Counts its owner among the objects.
class Counted {
 public:
  explicit Counted(const Hardware& hardware) : count_(hardware.sabotage.objects) {
    count_.fetch_add(1, std::memory_order_relaxed);
  }
  ~Counted() { count_.fetch_sub(1, std::memory_order_relaxed); }
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;

 private:
  std::atomic<int>& count_;
};

/// The setting `graphs` says which part of a recording fails, if any.
class Stream : public sdk::RecordingStream {
 public:
  Stream(Hardware& hardware, void* const* adopted, std::string graphs)
      : hardware_(hardware),
        native_(adopted != nullptr ? static_cast<Counts*>(*adopted) : &own_),
        counts_(native_ != nullptr ? *native_ : own_),
        graphs_(std::move(graphs)) {}
  ~Stream() override {
    require(live_graphs_ == 0, "a stream closed before its graph was released");
    const std::scoped_lock lock(mutex_);
    run_until(*queue_, UINT64_MAX);
    queue_->steps.clear();  // a lost device's, which may hold the queues that they follow
  }

  void push(Work work) {
    const std::scoped_lock lock(mutex_);
    require(!recorded_, "a stream that records got work that is no kernel");
    queue_->steps.push_back({std::move(work)});
  }

  void push_kernel(Work work, const void* native_stream) {
    const std::scoped_lock lock(mutex_);
    hardware_.enter();
    require(native_stream == (recorded_ ? &recorded_ : native()), "a kernel got the wrong stream");
    ++counts_.kernels;
    if (!recorded_) {
      push(std::move(work));
    } else if (graphs_ == "kernel_fails" && !recorded_->empty()) {
      throw sdk::Failure(TY_FAILED, "it cannot be recorded");
    } else {
      recorded_->push_back(std::move(work));
    }
  }

  void* begin_graph() override {
    hardware_.enter();
    if (graphs_ == "declined") {
      throw sdk::Failure(TY_DECLINED, "");
    }
    recorded_.emplace();
    return &recorded_;
  }
  std::unique_ptr<sdk::Graph> end_graph() override {
    require(recorded_.has_value(), "a recording ended that had not begun");
    std::vector<Work> kernels = std::exchange(recorded_, {}).value_or(std::vector<Work>());
    hardware_.enter();
    if (graphs_ == "end_fails") {
      throw sdk::Failure(TY_NO_MEMORY, "it has no room for a graph");
    }
    return std::make_unique<Graph>(*this, std::move(kernels));
  }

  void* native() override { return native_; }
  void signal(std::uint64_t value) override {
    const std::scoped_lock lock(mutex_);
    require(!recorded_, "a stream that records got a signal");
    hardware_.enter();
    (queue_->steps.empty() ? queue_->counter : queue_->steps.back().counter) = value;
  }
  std::uint64_t reached() noexcept override {
    const std::scoped_lock lock(mutex_);
    return queue_->counter;
  }
  void wait(std::uint64_t value) override {
    const std::scoped_lock lock(mutex_);
    hardware_.enter();
    ++counts_.waits;
    run_until(*queue_, value);
  }
  void follow(sdk::Stream& leader, std::uint64_t value) override {
    hardware_.enter();
    push([this, other = static_cast<Stream&>(leader).queue_, value] { run_until(*other, value); });
  }
  void take_fault() override {
    const std::scoped_lock lock(mutex_);
    hardware_.enter();
    if (queue_->fault) {
      std::rethrow_exception(std::exchange(queue_->fault, nullptr));
    }
  }

 private:
  struct Step {
    Work work;
    std::uint64_t counter = 0;  ///< set once the work has ended
  };

  struct Queue {
    /// A fault stops nothing.
    void perform(const Work& work) noexcept {
      try {
        work();
      } catch (...) {
        fault = fault ? fault : std::current_exception();
      }
    }

    std::deque<Step> steps;
    std::uint64_t counter = 0;
    std::exception_ptr fault;
  };

  class Graph : public sdk::Graph {
   public:
    Graph(Stream& stream, std::vector<Work> kernels)
        : stream_(stream), kernels_(std::move(kernels)) {
      count(1);
    }
    ~Graph() override {
      count(-1);
      require(running_ == 0 || stream_.hardware_.is_lost,
              "a graph was released before its runs had ended");
    }

    void run() override {
      const std::scoped_lock lock(stream_.mutex_);
      stream_.hardware_.enter();
      stream_.push([this] {
        for (const Work& kernel : kernels_) {
          stream_.queue_->perform(kernel);
        }
        --running_;
      });
      ++stream_.counts_.graph_runs;
      ++running_;
    }

   private:
    void count(int change) {
      const std::scoped_lock lock(stream_.mutex_);
      stream_.live_graphs_ += change;
      stream_.counts_.graphs += change;
    }

    Stream& stream_;
    Counted counted_{stream_.hardware_};
    std::vector<Work> kernels_;
    int running_ = 0;
  };

  void run_until(Queue& queue, std::uint64_t value) noexcept {
    const std::scoped_lock lock(mutex_);
    while (queue.counter < value && !queue.steps.empty() && !hardware_.is_lost) {
      const Step next = std::move(queue.steps.front());
      queue.steps.pop_front();
      queue.perform(next.work);
      queue.counter = std::max(queue.counter, next.counter);
    }
  }

  Hardware& hardware_;
  Counted counted_{hardware_};
  std::recursive_mutex& mutex_ = hardware_.mutex;
  Counts own_;
  Counts* native_;  ///< an adopted one may be null, as CUDA's default stream is
  Counts& counts_;
  std::string graphs_;
  std::optional<std::vector<Work>> recorded_;
  int live_graphs_ = 0;
  std::shared_ptr<Queue> queue_ = std::make_shared<Queue>();
};

/// Queues the work if the call has a stream, and does it now if not.
inline void submit(const auto& call, Work work) {
  if (call.stream == nullptr) {
    work();
  } else if constexpr (requires { call.native_stream; }) {
    sdk::stream_of<Stream>(call).push_kernel(std::move(work), call.native_stream);
  } else {
    sdk::stream_of<Stream>(call).push(std::move(work));
  }
}

/// With `is_faulty`, `add` claims any view but ignores strides.
void add_kernels(sdk::Kernels& kernels, bool is_faulty);

}  // namespace late
