// Stream capture and graphs, of which only chains are modelled. A call that would invalidate a
// capture ends the test, since the core would hide it by doing without a graph.
#include "executor/machine.hpp"
#include "executor/threads.hpp"

using executor::Machine;
using executor::require;

// NOLINTBEGIN(readability-identifier-naming): the toolkit declares it.
struct CUgraphExec_st {
  CUgraph_st graph;
};
// NOLINTEND(readability-identifier-naming)

namespace {

void run_all(const CUgraph_st& graph) {
  for (const CUgraphNode_st& node : graph.nodes) {
    node.work();
  }
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the toolkit has its own style.

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, Machine::capture_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return Machine::enter(__func__, [&](Machine& machine) {
    require(stream != nullptr, "the legacy stream cannot capture");
    executor::Queue& queue = *stream->queue;
    require(!queue.capture, "a stream began a second capture");
    if (machine.health(queue.device) == cudaSuccess) {
      queue.capture = std::make_unique<executor::Capture>(
          executor::Capture{.graph = {queue.device}, .mode = mode});
    }
    return machine.health(queue.device);
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return Machine::enter(__func__, [&](Machine& machine) {
    const std::unique_ptr capture = std::move(machine.queue_of(stream)->capture);
    require(capture != nullptr, "a capture ended that had not begun");
    require(capture->mode == cudaStreamCaptureModeRelaxed ||
                capture->thread == std::this_thread::get_id(),
            "a capture ended on another thread");
    *graph = new CUgraph_st(std::move(capture->graph));
    ++machine.counts.live_objects;
    return cudaSuccess;
  });
}

#if CUDART_VERSION < 13000
#define cudaStreamGetCaptureInfo cudaStreamGetCaptureInfo_v3
#define cudaStreamUpdateCaptureDependencies cudaStreamUpdateCaptureDependencies_v2
#endif

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* /*id*/, cudaGraph_t* graph,
                                     const cudaGraphNode_t** dependencies,
                                     const cudaGraphEdgeData** edges, std::size_t* count) {
  return Machine::enter(__func__, [&](Machine& machine) {
    require(edges != nullptr, "an edge of the app's might give cudaErrorLossyQuery");
    executor::Capture* const capture = machine.queue_of(stream)->capture.get();
    *status = capture != nullptr ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    if (capture != nullptr) {
      *graph = &capture->graph;
      *dependencies = &capture->last;
      *count = capture->last != nullptr ? 1 : 0;
    }
    return cudaSuccess;
  });
}

cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t stream, cudaGraphNode_t* dependencies,
                                                const cudaGraphEdgeData* /*edges*/,
                                                std::size_t count, unsigned flags) {
  return Machine::enter(__func__, [&](Machine& machine) {
    require(count == 1 && flags == cudaStreamSetCaptureDependencies, "only chains are modelled");
    machine.queue_of(stream)->capture->last = *dependencies;
    return cudaSuccess;
  });
}

cudaError_t cudaGraphAddChildGraphNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                       const cudaGraphNode_t* dependencies, std::size_t count,
                                       cudaGraph_t child) {
  return Machine::enter(__func__, [&](Machine&) {
    *node = graph->append(count == 1 ? *dependencies : nullptr, [copy = *child] { run_all(copy); });
    return cudaSuccess;
  });
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, std::size_t* count) {
  require(nodes == nullptr, "only the count of nodes is modelled");
  *count = graph->nodes.size();
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return Machine::create(__func__, executable, [&](Machine&) { return CUgraphExec_st{*graph}; });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return Machine::enter(__func__, [&](Machine& machine) {
    const std::shared_ptr queue = machine.queue_of(stream);
    require(!queue->capture, "a graph was launched on a stream that captures");
    require(queue->device == executable->graph.device, "a graph is another device's");
    ++machine.counts.graph_launches;
    return machine.submit(stream, {}, [copy = executable->graph] { run_all(copy); });
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return Machine::destroy(__func__, graph); }

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return Machine::destroy(__func__, executable);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
