// A warp runs as far ahead of the others as its barriers allow, and the order of blocks, warps and
// lanes changes from one block to the next. So a missing barrier reads poison or a later value.
#include "executor/threads.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <numeric>
#include <random>
#include <vector>

#include "executor/fiber.hpp"

namespace executor {

Running running;

namespace {

constexpr int warp_lanes = 32;
constexpr std::size_t most_shared_bytes = std::size_t{48} << 10;

class Block {
 public:
  /// Runs the block that `running` names.
  void run(const Kernel& kernel) {
    const dim3 size = running.block_size;
    threads_ = size.x * size.y * size.z;
    require(threads_ % warp_lanes == 0, "only blocks of whole warps are modelled");
    shared_.clear();
    choose_order();
    unsigned ended = 0;
    while (!ready_.empty()) {
      const unsigned thread = current_ = ready_.back();
      ready_.pop_back();
      running.thread = {thread % size.x, thread / size.x % size.y, thread / size.x / size.y};
      running.lane = static_cast<int>(thread % warp_lanes);
      Fiber*& fiber = fibers_[thread];
      if (fiber == nullptr) {
        fiber = take_fiber();
        fiber->assign(kernel);
      }
      if (fiber->resume()) {
        idle_.push_back(std::exchange(fiber, nullptr));
        ++ended;
      }
    }
    require(ended == threads_, "some threads wait at a barrier or a shuffle that others skipped");
  }

  void meet_block() { meet(at_barrier_, threads_); }

  const Warp& meet_warp(const Registers& mine) {
    Meeting& meeting = warps_[current_ / warp_lanes];
    // A fast lane may come to the next meeting while a slow one still reads this one's.
    Warp& lanes = meeting.lanes[meeting.arrivals++ / warp_lanes % 2];
    lanes[running.lane] = mine;
    meet(meeting.waiting, warp_lanes);
    return lanes;
  }

  void* shared_memory(const void* key, std::size_t bytes) {
    const auto [entry, is_new] = shared_.try_emplace(key, bytes, std::byte{0xff});
    if (is_new) {
      std::size_t total = 0;
      for (const auto& array : shared_) {
        total += array.second.size();
      }
      require(total <= most_shared_bytes, "a block has more than 48 KiB of shared memory");
    }
    return entry->second.data();
  }

 private:
  struct Meeting {
    std::array<Warp, 2> lanes;
    unsigned arrivals = 0;
    std::vector<unsigned> waiting;
  };

  /// The last to come wakes all, who go on in the order they came.
  void meet(std::vector<unsigned>& waiting, unsigned expected) {
    waiting.push_back(current_);
    if (waiting.size() == expected) {
      ready_.insert(ready_.end(), waiting.rbegin(), waiting.rend());
      waiting.clear();
    }
    fibers_[current_]->pause();
  }

  /// In turn: rising, falling, and scrambled by warp and by lane.
  void choose_order() {
    ready_.resize(threads_);
    std::iota(ready_.begin(), ready_.end(), 0);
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

  unsigned threads_ = 0;
  unsigned current_ = 0;
  std::vector<unsigned> ready_;  // the last runs next
  std::vector<unsigned> at_barrier_;
  std::array<Meeting, 32> warps_;
  std::map<const void*, std::vector<std::byte>> shared_;

  std::array<Fiber*, 1024> fibers_{};  // by thread; null before it starts and after it ends
  std::vector<Fiber*> idle_;
  std::deque<Fiber> pool_;
  std::uint64_t blocks_run_ = 0;
  std::minstd_rand random_;
};

/// Never destroyed, since work may still run while the process exits.
Block& block() {
  static auto* const instance = new Block;
  return *instance;
}

}  // namespace

void violate(const char* rule) {
  std::fprintf(stderr, "CUDA executor: %s\n", rule);
  std::abort();
}

void meet_block() { block().meet_block(); }
const Warp& meet_warp(const Registers& mine) { return block().meet_warp(mine); }
void* shared_memory(const void* key, std::size_t bytes) {
  return block().shared_memory(key, bytes);
}

void run_grid(dim3 grid_size, dim3 block_size, int architecture, const Kernel& kernel) {
  static bool is_backwards = false;
  is_backwards = !is_backwards;
  running = {.block_size = block_size, .grid_size = grid_size, .architecture = architecture};
  const std::uint64_t blocks = std::uint64_t{grid_size.x} * grid_size.y * grid_size.z;
  for (std::uint64_t turn = 0; turn < blocks; ++turn) {
    const std::uint64_t index = is_backwards ? blocks - 1 - turn : turn;
    running.block = {static_cast<unsigned>(index % grid_size.x),
                     static_cast<unsigned>(index / grid_size.x % grid_size.y),
                     static_cast<unsigned>(index / grid_size.x / grid_size.y)};
    block().run(kernel);
  }
}

}  // namespace executor
