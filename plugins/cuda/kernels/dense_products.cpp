// linear and matmul on dense operands.
#include "kernels/products.hpp"

namespace tensoryard::cuda {
namespace {

void matmul(Job& job) {
  if (!settles_empty(job)) {
    const Dtype dtype = job.call.operand(1).dtype();
    const Multiplier product(job, dtype, job.call.result().raw(), {});
    product.multiply(readable(job, job.call.operand(0), dtype),
                     readable(job, job.call.operand(1), dtype));
    product.finish();
  }
}

void dense_linear(Job& job) {
  if (!settles_empty(job)) {
    const sdk::View w = job.call.operand(1);
    const Multiplier product(job, w.dtype(), as_matrix(job.call.result()), job.call.operand(2));
    product.multiply(readable_x(job, w.dtype()),
                     sdk::View(readable(job, w, w.dtype())).with_last(0));
    product.finish();
  }
}

}  // namespace

void add_dense_products(sdk::Kernels& kernels) {
  // Any x may be held as bf16, which spares widening all of w.
  kernels.add(product_row<Needs::bf16, always, dense_linear>("linear", "cublaslt", 0,
                                                             {floats(), {bf16}, floats()}));
  kernels.add(product_row<Needs::bf16, always, matmul>("matmul", "cublaslt", 0, {{bf16}, {bf16}}));
  for (const Dtype dtype : {f16, f32}) {
    kernels.add(product_row<Needs::nothing, always, dense_linear>("linear", "cublaslt", 0,
                                                                  {{dtype}, {dtype}, floats()}));
    kernels.add(
        product_row<Needs::nothing, always, matmul>("matmul", "cublaslt", 0, {{dtype}, {dtype}}));
  }
}

}  // namespace tensoryard::cuda
