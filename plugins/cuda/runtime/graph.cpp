#include "runtime/graph.hpp"

namespace tensoryard::cuda {
namespace {

#if CUDART_VERSION >= 13000
constexpr auto capture_info = cudaStreamGetCaptureInfo;
constexpr auto update_dependencies = cudaStreamUpdateCaptureDependencies;
#else
constexpr auto capture_info = cudaStreamGetCaptureInfo_v3;
constexpr auto update_dependencies = cudaStreamUpdateCaptureDependencies_v2;
#endif

using Nodes = Owned<cudaGraph_t, cudaGraphDestroy>;

class Graph : public sdk::Graph {
 public:
  Graph(Nodes nodes, const Stream& runner)
      : device_(runner.device()), stream_(runner.handle()), nodes_(std::move(nodes)) {
    cudaGraphExec_t made = nullptr;
    check(cudaGraphInstantiate(&made, nodes_.get(), 0), "instantiate a graph");
    executable_.reset(made);
  }

  ~Graph() override {
    const Relaxed relaxed;
    executable_.reset();
    nodes_.reset();
  }

  // A stream that the app is capturing takes no launch of a graph, but its own graph takes a copy.
  void run() override {
    const Current current(device_);
    cudaStreamCaptureStatus status{};
    cudaGraph_t outer = nullptr;
    const cudaGraphNode_t* earlier = nullptr;
    // Unless it may give these, the query fails on an edge that is not the plain kind. A plain one
    // waits longest, so it can stand for any.
    const cudaGraphEdgeData* edges = nullptr;
    std::size_t count = 0;
    check(capture_info(stream_, &status, nullptr, &outer, &earlier, &edges, &count),
          "query the stream");
    if (status != cudaStreamCaptureStatusActive) [[likely]] {
      check(cudaGraphLaunch(executable_.get(), stream_), "launch a graph");
      return;
    }
    cudaGraphNode_t copy = nullptr;
    check(cudaGraphAddChildGraphNode(&copy, outer, earlier, count, nodes_.get()),
          "add to the app's graph");
    check(update_dependencies(stream_, &copy, nullptr, 1, cudaStreamSetCaptureDependencies),
          "add to the app's graph");
  }

 private:
  int device_;
  cudaStream_t stream_;
  Nodes nodes_;
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable_;
};

}  // namespace

// The capture is relaxed, so that it forbids nothing to other threads, or to cuBLASLt on this one.
OwnedStream begin_capture() {
  const Relaxed relaxed;
  OwnedStream recorder = make_stream();
  check(cudaStreamBeginCapture(recorder.get(), cudaStreamCaptureModeRelaxed), "begin a capture");
  return recorder;
}

std::unique_ptr<sdk::Graph> end_capture(OwnedStream recorder, FaultRecord* record,
                                        const Stream& runner) {
  const Relaxed relaxed;
  const cudaError_t last = record != nullptr ? forget_claims(record, recorder.get()) : cudaSuccess;
  cudaGraph_t captured = nullptr;
  const cudaError_t ended = cudaStreamEndCapture(recorder.get(), &captured);
  Nodes nodes(captured);
  recorder.reset();
  check(ended, "end a capture");
  check(last, "launch a kernel");
  return std::make_unique<Graph>(std::move(nodes), runner);
}

}  // namespace tensoryard::cuda
