#include "support/tiny_llama.hpp"

namespace tensoryard::test {

std::filesystem::path tiny_llama(const Folder& folder) {
  constexpr std::int64_t width = 64;
  constexpr std::int64_t vocabulary = 40;
  NamedTensors tensors;
  const auto add = [&](const std::string& name, std::int64_t rows, std::int64_t columns) {
    const auto first = std::ssize(tensors);  // so that no two are alike
    const Tensor all =
        normal({first + rows, columns}, f32, runtime().cpu()).slice(0, {.start = first});
    tensors.emplace_back(name + ".weight",
                         rows == 1 ? (all[0] * 0.2) + 1 : quantize(all * 0.15, {.dtype = q8_0}));
  };
  add("token_embd", vocabulary, width);
  add("output_norm", 1, width);
  for (const std::string block : {"blk.0.", "blk.1."}) {
    for (const auto& [name, rows] : {std::pair("attn_norm", 1),
                                     {"attn_q", 64},
                                     {"attn_k", 32},
                                     {"attn_v", 32},
                                     {"attn_output", 64},
                                     {"ffn_norm", 1},
                                     {"ffn_gate", 96},
                                     {"ffn_up", 96}}) {
      add(block + name, rows, width);
    }
    add(block + "ffn_down", width, 96);
  }
  save(folder / "tiny.gguf", tensors,
       {{"general.architecture", {std::string("llama")}},
        {"llama.block_count", {2U}},
        {"llama.embedding_length", {64U}},
        {"llama.attention.head_count", {2U}},
        {"llama.attention.head_count_kv", {1U}},
        {"llama.attention.layer_norm_rms_epsilon", {1e-5F}}});
  return folder / "tiny.gguf";
}

}  // namespace tensoryard::test
