// A batch of calls is one graph, as the layers of a model would be.
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpp.h>
#include <ggml-vulkan.h>

#include <boost/algorithm/string/predicate.hpp>
#include <memory>
#include <vector>

#include "contestant.hpp"

namespace bench {
namespace {

ggml_backend_t backend() {
  static const ggml_backend_ptr shared(ggml_backend_vk_init(0));
  return shared.get();
}

ggml_context_ptr new_context(std::size_t tensors) {
  return ggml_context_ptr(ggml_init(
      {.mem_size = (tensors * ggml_tensor_overhead()) + ggml_graph_overhead_custom(tensors, false),
       .no_alloc = true}));
}

std::optional<ggml_type> type_of(ty::Dtype dtype) {
  for (int type = 0; type < GGML_TYPE_COUNT; ++type) {
    const char* const name = ggml_type_name(static_cast<ggml_type>(type));
    if (name != nullptr && boost::iequals(name, ty::name(dtype))) {
      return static_cast<ggml_type>(type);
    }
  }
  return std::nullopt;
}

class Graphs {
 public:
  Graphs(const Problem& problem, ggml_type type)
      : problem_(problem), context_(new_context(problem.copies + 2)) {
    const ty::Tensor input =
        problem.is_lookup() ? problem.input : ty::cast(problem.input, {.dtype = ty::f32});
    const std::int64_t depth = problem.weights.extent(1);
    input_ = problem.is_lookup()
                 ? ggml_new_tensor_1d(context_.get(), GGML_TYPE_I32, input.count())
                 : ggml_new_tensor_2d(context_.get(), GGML_TYPE_F32, depth, input.extent(0));
    for (std::int64_t copy = 0; copy < problem.copies; ++copy) {
      weights_.push_back(
          ggml_new_tensor_2d(context_.get(), type, depth, problem.weights.extent(0)));
    }
    result_ = call(context_.get(), 0);
    buffer_.reset(ggml_backend_alloc_ctx_tensors(context_.get(), backend()));
    ggml_backend_tensor_set(input_, input.data(), 0, ggml_nbytes(input_));
    for (ggml_tensor* weights : weights_) {
      ggml_backend_tensor_set(weights, problem.weights.data(), 0, ggml_nbytes(weights));
    }
  }

  [[nodiscard]] bool is_supported() const { return ggml_backend_supports_op(backend(), result_); }

  void run(std::int64_t calls) {
    const std::size_t tensors = calls + weights_.size() + 1;
    const ggml_context_ptr context = new_context(tensors);
    ggml_cgraph* const graph = ggml_new_graph_custom(context.get(), tensors, false);
    for (std::int64_t turn = 0; turn < calls; ++turn) {
      ggml_tensor* const node = call(context.get(), turn);
      ggml_backend_tensor_alloc(result_->buffer, node, result_->data);
      ggml_build_forward_expand(graph, node);
    }
    ggml_backend_graph_compute(backend(), graph);
  }

  [[nodiscard]] ty::Tensor result() const {
    const ty::Tensor values =
        ty::empty({result_->ne[1], result_->ne[0]}, ty::f32, problem_.input.device());
    ggml_backend_tensor_get(result_, values.mutable_data(), 0, ggml_nbytes(result_));
    return values;
  }

 private:
  ggml_tensor* call(ggml_context* context, std::size_t turn) const {
    ggml_tensor* const weights = weights_[turn % weights_.size()];
    return (problem_.is_lookup() ? ggml_get_rows : ggml_mul_mat)(context, weights, input_);
  }

  Problem problem_;
  ggml_context_ptr context_;
  ggml_backend_buffer_ptr buffer_;
  ggml_tensor* input_;
  ggml_tensor* result_;
  std::vector<ggml_tensor*> weights_;
};

}  // namespace

std::optional<Contestant> ggml_contestant(const Problem& problem) {
  const std::optional<ggml_type> type = type_of(problem.weights.dtype());
  if (!type || ggml_backend_vk_get_device_count() == 0) {
    return std::nullopt;
  }
  const auto graphs = std::make_shared<Graphs>(problem, *type);
  if (!graphs->is_supported()) {
    return std::nullopt;
  }
  return Contestant{[=](std::int64_t calls) { graphs->run(calls); },
                    [=] { return graphs->result(); }};
}

}  // namespace bench
