#include "model.hpp"

#include <cmath>

namespace llama {
namespace {

template <class T>
T setting(const ty::File& file, const std::string& key, const T& usual) {
  return file.metadata().contains("llama." + key) ? file.get<T>("llama." + key) : usual;
}

/// A file that this would run wrongly is refused.
void require(bool holds, const std::string& otherwise) {
  if (!holds) {
    throw ty::Error(ty::ErrorCode::file, otherwise);
  }
}

/// Llama 3 divides each frequency by a factor from the file.
ty::RopeOptions rope_of(const ty::File& file, std::int64_t width, const ty::Device& device) {
  require(setting(file, "rope.dimension_count", width) == width &&
              setting<std::string>(file, "rope.scaling.type", "none") == "none",
          "the model has partial or scaled rotations");
  ty::RopeOptions options{.base = setting(file, "rope.freq_base", 10000.0),
                          .style = ty::Pairing::interleaved};
  if (file.contains("rope_freqs.weight")) {
    const ty::Tensor pairs = ty::arange(width / 2, {.dtype = ty::f64, .device = file.device()});
    const ty::Tensor plain = ty::pow(options.base, pairs * (-2 / static_cast<double>(width)));
    options.freqs = ty::div(plain, file.at("rope_freqs.weight"), {.dtype = ty::f32}).to(device);
  }
  return options;
}

}  // namespace

Model::Model(const ty::File& file, const ty::Device& device, ty::Dtype activations)
    : device_(device), activations_(activations) {
  const auto architecture = file.get<std::string>("general.architecture");
  require(architecture == "llama", "the model's architecture is not llama");
  require(setting(file, "expert_count", 0) == 0, "the model has experts");
  for (const ty::FileEntry& entry : file.entries()) {
    require(!entry.name.ends_with(".bias"), "the model has biases");
  }
  const auto heads = file.get<std::int64_t>("llama.attention.head_count");
  require(heads > 0, "the model has no heads");
  head_width_ = setting(file, "attention.key_length",
                        file.get<std::int64_t>("llama.embedding_length") / heads);
  key_heads_ = setting(file, "attention.head_count_kv", heads);
  eps_ = file.get<double>("llama.attention.layer_norm_rms_epsilon");
  rope_ = rope_of(file, head_width_, device);

  const auto stored = [&](const std::string& name) { return file.at(name + ".weight").to(device); };
  const auto matrix = [&](const std::string& name) { return ty::pack(stored(name)); };
  // A copy, since a mapped vector would keep the pages round it resident.
  const auto vector = [&](const std::string& name) { return ty::copy(stored(name)); };
  const bool is_tied = !file.contains("output.weight");
  output_ = matrix(is_tied ? "token_embd" : "output");
  table_ = is_tied ? output_ : stored("token_embd");
  final_norm_ = vector("output_norm");
  for (std::int64_t index = 0; index < file.get<std::int64_t>("llama.block_count"); ++index) {
    const std::string block = "blk." + std::to_string(index) + ".";
    layers_.push_back(
        {vector(block + "attn_norm"), matrix(block + "attn_q"), matrix(block + "attn_k"),
         matrix(block + "attn_v"), matrix(block + "attn_output"), vector(block + "ffn_norm"),
         matrix(block + "ffn_gate"), matrix(block + "ffn_up"), matrix(block + "ffn_down")});
  }
}

Cache Model::make_cache(std::int64_t batch, std::int64_t capacity, ty::Dtype dtype) const {
  Cache cache;
  for (std::size_t layer = 0; layer < layers_.size(); ++layer) {
    cache.keys.push_back(ty::empty({batch, key_heads_, capacity, head_width_}, dtype, device_));
    cache.values.push_back(ty::empty({batch, key_heads_, capacity, head_width_}, dtype, device_));
  }
  return cache;
}

ty::Tensor Model::read(const ty::Tensor& tokens, const ty::Tensor& positions,
                       const Cache& cache) const {
  const std::int64_t batch = tokens.extent(0);
  const std::int64_t count = tokens.extent(1);
  const ty::Tensor places = positions.to(device_);
  const ty::Tensor lengths = places.select(1, count - 1) + 1;
  const auto by_head = [&](const ty::Tensor& x) {
    return x.reshape({batch, count, -1, head_width_}).transpose(1, 2);
  };
  const auto turned = [&](const ty::Tensor& x) {
    ty::RopeOptions in_place = rope_;
    in_place.out = x;
    return ty::rope(x, places.unsqueeze(1), in_place);
  };

  const auto attend = [&](const ty::Tensor& x, std::size_t index) {
    const Layer& layer = layers_[index];
    const ty::Tensor normed = ty::rms_norm(x, {.weight = layer.attention_norm, .eps = eps_});
    const ty::Tensor query = ty::linear(normed, layer.query);
    const ty::Tensor key = ty::linear(normed, layer.key);
    const ty::Tensor value = ty::linear(normed, layer.value);
    ty::index_copy(cache.keys[index], places, turned(by_head(key)), {.axis = 2});
    ty::index_copy(cache.values[index], places, by_head(value), {.axis = 2});
    const ty::Tensor attended = ty::empty(query.shape(), activations_, device_);
    ty::attention(turned(by_head(query)), cache.keys[index], cache.values[index],
                  {.lengths = lengths, .causal = true, .out = by_head(attended)});
    return ty::linear(attended, layer.attention_out);
  };
  const auto feed = [&](const ty::Tensor& x, const Layer& layer) {
    const ty::Tensor normed = ty::rms_norm(x, {.weight = layer.feed_norm, .eps = eps_});
    const ty::Tensor gate = ty::linear(normed, layer.gate);
    ty::swiglu(gate, ty::linear(normed, layer.up), {.out = gate});
    return ty::linear(gate, layer.down);
  };

  ty::Tensor x = ty::embedding(table_, tokens.to(device_), {.dtype = activations_});
  for (std::size_t index = 0; index < layers_.size(); ++index) {
    ty::add(x, attend(x, index), {.out = x});
    ty::add(x, feed(x, layers_[index]), {.out = x});
  }
  return x;
}

ty::Tensor Model::read_prompt(const ty::Tensor& tokens, const Cache& cache,
                              const std::function<void(const ty::Tensor&)>& visit) const {
  // In proportion to the width, so that the temporaries stay a small share of the weights.
  const std::int64_t at_once = std::clamp<std::int64_t>(output_.extent(1) / 192 * 32, 64, 512);
  const ty::Tensor positions =
      ty::arange(tokens.extent(1), {.device = device_}).broadcast_to(tokens.shape());
  ty::Tensor states;
  for (std::int64_t first = 0; first < tokens.extent(1); first += at_once) {
    const ty::Slice part{first, first + at_once};
    states = {};  // makes room for the next
    states = read(tokens.slice(1, part), positions.slice(1, part), cache);
    if (visit) {
      visit(states);
    }
  }
  return states.slice(1, {.start = -1});
}

ty::Tensor Model::logits(const ty::Tensor& states) const {
  return ty::linear(ty::rms_norm(states, {.weight = final_norm_, .eps = eps_}), output_,
                    {.dtype = ty::f32});
}

}  // namespace llama
