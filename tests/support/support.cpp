#include "support/support.hpp"

#include <bit>
#include <fstream>

#include "random.hpp"

namespace tensoryard::test {

const Runtime& runtime() {
  static const Runtime shared;
  return shared;
}

const Device& device() {
  static const Device shared = runtime().default_device();
  return shared;
}

Runtime late_runtime(std::string_view toml, std::vector<std::string>* log) {
  Config config = Config::from_toml(toml);
  config.plugin_paths.emplace_back(TY_TEST_PLUGINS "/late");
  config.log_sink = [log](LogLevel /*level*/, std::string_view line) {
    if (log != nullptr) {
      log->emplace_back(line);
    }
  };
  return Runtime(config);
}

Tensor tensor(const Floats& values, const Shape& shape, Dtype dtype, const Device& on) {
  return cast(from_host(values, shape, runtime().cpu()), {.dtype = dtype}).to(on);
}

Tensor integers(const std::vector<std::int64_t>& values, const Shape& shape, Dtype dtype,
                const Device& on) {
  return cast(from_host(values, shape, runtime().cpu()), {.dtype = dtype}).to(on);
}

Tensor full(const Shape& shape, double value, Dtype dtype, const Device& on) {
  return fill(value, {.shape = shape, .dtype = dtype, .device = runtime().cpu()}).to(on);
}

Tensor counting(const Shape& shape, const Device& on) {
  const std::int64_t count = empty(shape, u8, runtime().cpu()).count();
  return arange(count, {.dtype = f32, .device = runtime().cpu()}).reshape(shape).to(on);
}

Tensor normal(const Shape& shape, Dtype dtype, const Device& on) {
  return cli::random_tensor(shape, dtype, runtime().cpu(),
                            7 + static_cast<unsigned>(shape.rank() > 0 ? shape[0] : 0))
      .to(on);
}

Tensor ones(const Shape& shape, Dtype format, const Device& on) {
  const Tensor host = empty(shape, format, runtime().cpu());
  formats::visit_format(format, [&]<class Block>() {
    if constexpr (constexpr formats::Format kind = Block::format;
                  kind.reassembles || kind.quantizes) {
      formats::GroupOf<Block> group;
      if constexpr (kind.has_offset_unit()) {
        group.offset_unit = Float16(kind.offset == formats::Offset::added ? 1 : -1).bits;
        group.offset = 1;
      } else {
        std::uint32_t code = 0;
        while (formats::level<Block>(static_cast<int>(code)) != 1) {
          ++code;
        }
        group.unit = formats::unit_bits<kind.unit>(1);
        group.scale = kind.scale_zero + 1;
        group.quads.fill(code * formats::each_byte);
      }
      Block block{};
      for (int index = 0; index < kind.groups(); ++index) {
        formats::assemble(block, index, group);
      }
      std::fill_n(static_cast<Block*>(host.mutable_data()), host.count() / kind.length, block);
    } else {
      ADD_FAILURE() << "there is no way to assemble ones in " << kind.name;
    }
  });
  return host.to(on);
}

Tensor any_bytes(const Shape& shape, Dtype format, const Device& on) {
  const Tensor host = empty(shape, format, runtime().cpu());
  std::generate_n(static_cast<std::uint8_t*>(host.mutable_data()), byte_size(format, host.count()),
                  [state = 1U]() mutable { return (state *= 69069) >> 24; });
  return host.to(on);
}

std::vector<std::uint32_t> value_bits(const Tensor& tensor) {
  std::vector<std::uint32_t> bits;
  for (const float value : values(tensor)) {
    bits.push_back(std::isnan(value) ? 1 : std::bit_cast<std::uint32_t>(value));
  }
  return bits;
}

std::vector<Dtype> block_formats() {
  std::vector<Dtype> dtypes = all_dtypes();
  std::erase_if(dtypes, std::not_fn(is_quantized));
  return dtypes;
}

std::vector<Dtype> quantizable_formats() {
  std::vector<Dtype> dtypes = all_dtypes();
  std::erase_if(dtypes, [](Dtype dtype) { return !info(dtype).quantizes; });
  return dtypes;
}

double relative_error(const Tensor& got, const Tensor& wanted) {
  const std::vector<double> a = got.to_vector<double>();
  const std::vector<double> b = wanted.to_vector<double>();
  double error = 0;
  double size = 0;
  for (std::size_t index = 0; index < b.size(); ++index) {
    error += (a.at(index) - b[index]) * (a[index] - b[index]);
    size += b[index] * b[index];
  }
  return std::sqrt(error / size);
}

testing::AssertionResult fails(const std::function<void()>& attempt, ErrorCode code,
                               const std::vector<std::string>& parts) {
  try {
    attempt();
  } catch (const Error& error) {
    const std::string_view text = error.what();
    if (error.code() == code &&
        std::ranges::all_of(parts, [&](const std::string& part) { return text.contains(part); })) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "the error is " << name(error.code()) << ": " << text;
  }
  return testing::AssertionFailure() << "there is no error";
}

Folder::Folder() {
  std::string pattern = std::filesystem::temp_directory_path() / "tensoryard-XXXXXX";
  path_ = mkdtemp(pattern.data());
}

Folder::~Folder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path Folder::write(const std::string& name, std::string_view content) const {
  std::filesystem::create_directories((path_ / name).parent_path());
  std::ofstream(path_ / name, std::ios::binary) << content;
  return path_ / name;
}

std::string Folder::read(const std::string& name) const {
  std::ostringstream content;
  content << std::ifstream(path_ / name, std::ios::binary).rdbuf();
  return content.str();
}

}  // namespace tensoryard::test
