// linear and matmul: which kernel takes which call.
#include "kernels/gemm.hpp"

namespace tensoryard::cuda {
namespace {

// Past these many rows of x, decoding w once costs less than going over it again.
constexpr std::int64_t most_rows_for_panels = 64;
constexpr std::int64_t most_rows_for_groups = 16;

const Properties& properties_of(const sdk::Call& call) { return device_of(call).properties; }

std::int64_t rows_of(const sdk::Call& call) {
  return call.result().count() / call.result().extent(-1);
}

TyTensor as_matrix(sdk::View contiguous) { return folded(contiguous).value_or(TyTensor{}); }

TyTensor readable_x(Job& job, Dtype dtype) {
  const sdk::View x = job.call.operand(0);
  const std::optional<TyTensor> matrix = folded(x);
  return matrix ? readable(job, *matrix, dtype) : as_matrix(job.copy_as(x, dtype));
}

/// With K = 0 the result is the bias, or zeros. True if that was the case.
bool settles_empty(Job& job) {
  const sdk::Call& call = job.call;
  if (call.operand(0).extent(-1) != 0) {
    return false;
  }
  if (const sdk::View bias = call.operand(2)) {
    const TyTensor result = as_matrix(call.result());
    job.cast(Multiplier::repeated(bias, result), result);
  } else if (job.runs) {
    fill_with(call, {TY_INTEGER, 0, 0}, call.result());
  }
  return true;
}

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

/// Decodes w a slab of rows at a time, so that the scratch stays bounded.
void decoded_linear(Job& job) {
  if (settles_empty(job)) {
    return;
  }
  const sdk::View w = job.call.operand(1);
  const Properties& properties = properties_of(job.call);
  const Dtype dtype = properties.has_bf16() ? bf16 : f32;
  const std::int64_t slab_bytes = std::min(std::int64_t{128} << 20, properties.memory / 64);
  const std::int64_t slabs = sdk::ceil_div(byte_size(dtype, w.count()), slab_bytes);
  // Whole tiles of cuBLASLt's, which also keep each slab's columns of the result aligned.
  const std::int64_t slab_rows =
      std::min(w.extent(0), sdk::round_up(sdk::ceil_div(w.extent(0), slabs), 128));

  const TyTensor x = readable_x(job, dtype);
  const TyTensor slab = job.temporary(w.narrowed(0, 0, slab_rows), dtype);
  const Multiplier product(job, dtype, as_matrix(job.call.result()), job.call.operand(2));
  for (std::int64_t first = 0; job.runs && first < w.extent(0); first += slab_rows) {
    const std::int64_t rows = std::min(slab_rows, w.extent(0) - first);
    const TyTensor decoded = sdk::View(slab).narrowed(0, 0, rows);
    decode_into(job.call, w.narrowed(0, first, rows), decoded);
    product.multiply(x, sdk::View(decoded).with_last(0), first);
  }
  product.finish();
}

/// The alignment of x is known only at run time, so there is always room for a copy.
template <void (*Multiply)(const sdk::Call&, const Activations&)>
void few_rows(Job& job) {
  const sdk::View x = job.call.operand(0);
  const TyTensor room = job.temporary(x, bf16);
  if (settles_empty(job) || !job.runs) {
    return;
  }
  const auto is_ready = [](sdk::View matrix) {
    const auto address = reinterpret_cast<std::uintptr_t>(matrix.at(matrix.offset()));
    return matrix.dtype() == bf16 && matrix.stride(1) == 1 && matrix.stride(0) % 8 == 0 &&
           address % 16 == 0;
  };
  std::optional<TyTensor> given = folded(x);
  if (!given || !is_ready(*given)) {
    job.cast(x, room);
    given = as_matrix(room);
  }
  const sdk::View matrix = *given;
  Multiply(job.call,
           {matrix.base<Bfloat16>() + matrix.offset(), matrix.extent(0), matrix.stride(0)});
}

bool always(const sdk::Call& /*call*/) { return true; }
bool has_bf16(const sdk::Call& call) { return properties_of(call).has_bf16(); }
bool suits_groups(const sdk::Call& call) { return rows_of(call) <= most_rows_for_groups; }

bool suits_panels(const sdk::Call& call) {
  const sdk::View w = call.operand(1);
  return has_bf16(call) && rows_of(call) <= most_rows_for_panels && w.extent(1) <= INT32_MAX &&
         (w.extent(0) == 1 || w.stride(0) == w.extent(1));
}

template <bool (*Suits)(const sdk::Call&), void (*Work)(Job&)>
sdk::Kernel row(const char* op, const char* variant, int priority,
                const std::vector<sdk::Rule>& operands) {
  return {.op = op,
          .operands = operands,
          .result = sdk::Rule{bf16, f16, f32}.with(TY_CONTIGUOUS),
          .options = "precision",  // every kernel meets `accurate`, and none could gain from `fast`
          .prepare =
              [](const sdk::Call& call) {
                return Suits(call) ? Job::prepare<Work>(call) : std::nullopt;
              },
          .run = Job::run<Work>,
          .variant = variant,
          .priority = priority};
}

}  // namespace

void add_products(sdk::Kernels& kernels) {
  const sdk::Rule floats{bf16, f16, f32};
  kernels.add(row<suits_panels, few_rows<multiply_panels>>(
      "linear", "panels", 3,
      {floats, sdk::any_quantized.with(TY_UNIT_STRIDE | TY_WHOLE_ROWS, panel_packing), floats}));
  for (const char* packing : {panel_packing, no_packing}) {
    const sdk::Rule w = sdk::any_quantized.with(TY_UNIT_STRIDE, packing);
    kernels.add(
        row<suits_groups, few_rows<multiply_groups>>("linear", "groups", 2, {floats, w, floats}));
    kernels.add(row<always, decoded_linear>("linear", "decode+cublaslt", 1, {floats, w, floats}));
  }
  // Any x may be held as bf16, which spares widening all of w.
  kernels.add(row<has_bf16, dense_linear>("linear", "cublaslt", 0, {floats, {bf16}, floats}));
  kernels.add(row<has_bf16, matmul>("matmul", "cublaslt", 0, {{bf16}, {bf16}}));
  for (const Dtype dtype : {f16, f32}) {
    kernels.add(row<always, dense_linear>("linear", "cublaslt", 0, {{dtype}, {dtype}, floats}));
    kernels.add(row<always, matmul>("matmul", "cublaslt", 0, {{dtype}, {dtype}}));
  }
}

}  // namespace tensoryard::cuda
