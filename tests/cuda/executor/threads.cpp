// A warp runs as far ahead of the others as its barriers allow, and the order of blocks, warps and
// lanes changes from one block to the next. So a missing barrier reads poison or a later value.
#include "executor/threads.hpp"

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <map>
#include <memory>
#include <numeric>
#include <print>
#include <random>
#include <vector>

#include "executor/fiber.hpp"

namespace executor {

Running running;

namespace {

constexpr int warp_lanes = 32;
constexpr std::size_t most_shared_bytes = std::size_t{48} << 10;

struct Block {
  struct Release {
    void operator()(std::byte* bytes) const { operator delete(bytes, std::align_val_t{1024}); }
  };

  explicit Block(std::size_t bytes)
      : requested(static_cast<std::byte*>(operator new(bytes, std::align_val_t{1024}))) {
    std::fill_n(requested.get(), bytes, std::byte{0xff});
  }

  std::unique_ptr<std::byte, Release> requested;  // freed with the block's last thread
  std::map<const void*, std::vector<std::byte>> shared;
  std::vector<unsigned> at_barrier;
  unsigned ended = 0;
};

/// One block, unless the launch says otherwise. Its threads are numbered through its blocks.
class Cluster {
 public:
  void run(const Grid& grid, uint3 first, const Kernel& kernel) {
    const dim3 size = grid.threads;
    block_threads_ = size.x * size.y * size.z;
    threads_ = block_threads_ * grid.cluster;
    require(block_threads_ % warp_lanes == 0, "only blocks of whole warps are modelled");
    require(threads_ <= fibers_.size(), "only clusters of up to 1024 threads are modelled");
    blocks_.clear();
    for (unsigned rank = 0; rank < grid.cluster; ++rank) {
      blocks_.emplace_back(grid.shared_bytes);
    }
    choose_order();
    while (!ready_.empty()) {
      current_ = ready_.back();
      ready_.pop_back();
      const unsigned thread = current_ % block_threads_;
      running.block = {first.x, first.y + (current_ / block_threads_), first.z};
      running.thread = {thread % size.x, thread / size.x % size.y, thread / size.x / size.y};
      running.lane = static_cast<int>(thread % warp_lanes);
      resume(kernel);
    }
    require(std::ranges::all_of(blocks_,
                                [&](const Block& block) { return block.ended == block_threads_; }),
            "some threads wait at a barrier or a shuffle that others skipped");
  }

  Block& block(unsigned rank) { return blocks_.at(rank); }
  Block& own_block() { return blocks_[current_ / block_threads_]; }
  auto& unfinished() { return unfinished_[current_]; }

  void meet_block() { meet(own_block().at_barrier, block_threads_); }
  void meet_cluster() { meet(at_barrier_, threads_); }

  void yield() {
    require(++yields_ <= 2 * threads_, "every thread waits for a copy that none has started");
    ready_.push_front(current_);
    fibers_[current_]->pause();
  }

  const Warp& meet_warp(Registers mine) {
    Meeting& meeting = warps_[current_ / warp_lanes];
    // A fast lane may come to the next meeting while a slow one still reads this one's.
    Warp& lanes = meeting.lanes[meeting.arrivals++ / warp_lanes % 2];
    lanes[running.lane] = mine;
    meet(meeting.waiting, warp_lanes);
    return lanes;
  }

 private:
  struct Meeting {
    std::array<Warp, 2> lanes;
    unsigned arrivals = 0;
    std::vector<unsigned> waiting;
  };

  void resume(const Kernel& kernel) {
    Fiber*& fiber = fibers_[current_];
    if (fiber == nullptr) {
      fiber = take_fiber();
      fiber->assign(kernel);
    }
    if (fiber->resume()) {
      require(unfinished().empty(), "a thread ended without waiting for its copies or products");
      idle_.push_back(std::exchange(fiber, nullptr));
      if (++own_block().ended == block_threads_) {
        own_block().requested.reset();
      }
    }
  }

  /// The last to come wakes all, who go on in the order they came.
  void meet(std::vector<unsigned>& waiting, unsigned expected) {
    yields_ = 0;
    waiting.push_back(current_);
    if (waiting.size() == expected) {
      ready_.insert(ready_.end(), waiting.rbegin(), waiting.rend());
      waiting.clear();
    }
    fibers_[current_]->pause();
  }

  /// In turn: rising, falling, and scrambled by warp and by lane.
  void choose_order() {
    yields_ = 0;
    ready_.resize(threads_);
    std::ranges::iota(ready_, 0);
    const std::uint64_t turn = blocks_run_++ % 3;
    if (turn == 0) {
      std::ranges::reverse(ready_);
    } else if (turn == 2) {
      const auto warps_ahead = static_cast<unsigned>(random_() % threads_) & ~(warp_lanes - 1U);
      const auto flipped_lanes = static_cast<unsigned>(random_() % warp_lanes);
      for (unsigned& thread : ready_) {
        thread = ((thread + warps_ahead) % threads_) ^ flipped_lanes;
      }
    }
  }

  Fiber* take_fiber() {
    if (idle_.empty()) {
      return &pool_.emplace_back();
    }
    Fiber* const fiber = idle_.back();
    idle_.pop_back();
    return fiber;
  }

  unsigned block_threads_ = 0, threads_ = 0;
  unsigned yields_ = 0;  // since any thread came to a meeting
  unsigned current_ = 0;
  std::deque<unsigned> ready_;  // the last runs next
  std::vector<unsigned> at_barrier_;
  std::array<Meeting, 32> warps_;
  std::vector<Block> blocks_;

  std::array<Fiber*, 1024> fibers_{};  // by thread; null before it starts and after it ends
  std::array<std::deque<std::function<void()>>, 1024> unfinished_;
  std::vector<Fiber*> idle_;
  std::deque<Fiber> pool_;
  std::uint64_t blocks_run_ = 0;
  std::minstd_rand random_;
};

/// Never destroyed, since work may still run while the process exits.
Cluster& cluster() {
  static auto* const instance = new Cluster;
  return *instance;
}

}  // namespace

void violate(const char* rule) {
  std::println(stderr, "CUDA executor: {}", rule);
  std::abort();
}

void meet_block() { cluster().meet_block(); }
void meet_cluster() { cluster().meet_cluster(); }
void yield() { cluster().yield(); }
const Warp& meet_warp(Registers mine) { return cluster().meet_warp(mine); }
std::deque<std::function<void()>>& unfinished() { return cluster().unfinished(); }
std::byte* requested_shared() { return cluster().own_block().requested.get(); }

std::byte* requested_shared(unsigned rank) {
  std::byte* const memory = cluster().block(rank).requested.get();
  require(memory != nullptr, "a thread read the shared memory of a block that has ended");
  return memory;
}

void* shared_memory(const void* key, std::size_t bytes) {
  auto& arrays = cluster().own_block().shared;
  const auto [entry, is_new] = arrays.try_emplace(key, bytes, std::byte{0xff});
  if (is_new) {
    std::size_t total = 0;
    for (const auto& array : arrays) {
      total += array.second.size();
    }
    require(total <= most_shared_bytes, "a block has more than 48 KiB of shared memory");
  }
  return entry->second.data();
}

void run_grid(const Grid& grid, int architecture, const Kernel& kernel) {
  static bool is_backwards = false;
  is_backwards = !is_backwards;
  running = {.block_size = grid.threads, .grid_size = grid.blocks, .architecture = architecture};
  const unsigned across = grid.blocks.x;
  const unsigned down = grid.blocks.y / grid.cluster;
  const std::uint64_t clusters = std::uint64_t{across} * down * grid.blocks.z;
  for (std::uint64_t turn = 0; turn < clusters; ++turn) {
    const std::uint64_t index = is_backwards ? clusters - 1 - turn : turn;
    cluster().run(grid,
                  {static_cast<unsigned>(index % across),
                   static_cast<unsigned>(index / across % down * grid.cluster),
                   static_cast<unsigned>(index / across / down)},
                  kernel);
  }
}

}  // namespace executor
