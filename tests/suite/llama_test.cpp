// examples/llama on a tiny seeded model, against the same model written out in f64 with no cache.
#include "../examples/llama/model.hpp"
#include "support/tiny_llama.hpp"

namespace tensoryard::test {
namespace {

constexpr std::int64_t width = 64, head_width = 32, count = 6;

Tensor plain_logits(const File& file, const Tensor& tokens) {
  const auto weight = [&](const std::string& name) {
    return cast(file.at(name + ".weight"), {.dtype = f64});
  };
  const auto normed = [&](const Tensor& x, const std::string& name) {
    return rms_norm(x, {.weight = weight(name), .eps = 1e-5});
  };
  const Tensor steps = arange(count, {.dtype = f64, .device = runtime().cpu()});
  const Tensor pairs = arange(head_width / 2, {.dtype = f64, .device = runtime().cpu()});
  const Tensor angles = steps.unsqueeze(1) * pow(10000, pairs * (-2.0 / head_width));
  const auto turned = [&](const Tensor& x) {
    const Tensor even = x.slice(-1, {.step = 2});
    const Tensor odd = x.slice(-1, {.start = 1, .step = 2});
    return concat(
        {(even * cos(angles)) - (odd * sin(angles)), (odd * cos(angles)) + (even * sin(angles))},
        {.axis = -1});
  };
  Tensor x = embedding(weight("token_embd"), tokens);
  for (const std::string block : {"blk.0.", "blk.1."}) {
    const auto heads = [&](const char* name) {
      return linear(normed(x, block + "attn_norm"), weight(block + name))
          .reshape({count, -1, head_width})
          .transpose(0, 1);
    };
    const Tensor scores = matmul(turned(heads("attn_q")), turned(heads("attn_k")).transpose(1, 2)) /
                          std::sqrt(head_width);
    const Tensor shares = softmax(where(le(steps, steps.unsqueeze(1)), scores, -INFINITY));
    x = x + linear(matmul(shares, heads("attn_v")).transpose(0, 1).reshape({count, width}),
                   weight(block + "attn_output"));
    const Tensor fed = normed(x, block + "ffn_norm");
    x = x + linear(silu(linear(fed, weight(block + "ffn_gate"))) *
                       linear(fed, weight(block + "ffn_up")),
                   weight(block + "ffn_down"));
  }
  return linear(normed(x, "output_norm"), weight("token_embd"));
}

TEST(Llama, OneRecordingGeneratesForSequencesOfUnequalLengths) {
  const Folder folder;
  const File file = runtime().open(tiny_llama(folder));
  const Tensor tokens = integers({3, 9, 27, 1, 3, 30}, {count}, i64, runtime().cpu());
  const Tensor wanted = plain_logits(file, tokens);
  const llama::Model model(file, device(), f32);
  for (const auto& [dtype, bound] : {std::pair(f16, 1.5e-2), std::pair(q8_0, 3e-2)}) {
    const llama::Cache cache = model.make_cache(2, count, dtype);
    const Tensor start = integers({0, 1, 2, 3}, {1, 4}, i64, runtime().cpu()).broadcast_to({2, 4});
    const Tensor prompt =
        model.logits(model.read(embedding(tokens.unsqueeze(1), start).squeeze(2), start, cache));
    EXPECT_LT(relative_error(prompt[1], wanted.slice(0, {0, 4})), bound);

    // The second sequence goes back, and so has only one token in use.
    const Tensor positions = integers({4, 1}, {2, 1}, i64, runtime().cpu());
    Tensor logits;
    const Graph step = capture([&] {
      logits = model.logits(
          model.read(embedding(tokens.unsqueeze(1), positions).squeeze(2), positions, cache));
    });
    for (std::int64_t made = 0; made < 2; ++made) {
      step.replay();
      EXPECT_LT(relative_error(logits[0][0], wanted[4 + made]), bound);
      EXPECT_LT(relative_error(logits[1][0], wanted[1 + made]), bound);
      add(positions, 1, {.out = positions});
    }
  }
}

}  // namespace
}  // namespace tensoryard::test
