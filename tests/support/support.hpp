// What the tests share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <tensoryard/tensoryard.hpp>

namespace tensoryard::test {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using Floats = std::vector<float>;

/// The runtime of the config in TENSORYARD_CONFIG, and its default device.
const Runtime& runtime();
const Device& device();

/// A runtime that also finds the test plugin `late`, with `toml` as its config.
Runtime late_runtime(std::string_view toml = "", std::vector<std::string>* log = nullptr);

Tensor tensor(const Floats& values, const Shape& shape, Dtype dtype = f32,
              const Device& on = device());
Tensor integers(const std::vector<std::int64_t>& values, const Shape& shape, Dtype dtype = i64,
                const Device& on = device());
Tensor full(const Shape& shape, double value, Dtype dtype = f32, const Device& on = device());
/// 0, 1, 2, ... in row-major order.
Tensor counting(const Shape& shape, const Device& on = device());
/// Seeded standard normal values.
Tensor normal(const Shape& shape, Dtype dtype = f32, const Device& on = device());
/// Blocks built so that every weight is exactly 1: through the offset, in a format that has one.
Tensor ones(const Shape& shape, Dtype format, const Device& on = device());

inline Floats values(const Tensor& tensor) { return tensor.to_vector<float>(); }
inline std::vector<std::int64_t> whole_values(const Tensor& tensor) {
  return tensor.to_vector<std::int64_t>();
}
/// Blocks of the same scrambled bytes on every run, with NaN and infinite units among them.
Tensor any_bytes(const Shape& shape, Dtype format, const Device& on = device());
/// The values as f32 bits, which tell the two zeros apart. Every NaN is 1.
std::vector<std::uint32_t> value_bits(const Tensor& tensor);
std::vector<Dtype> block_formats();
std::vector<Dtype> quantizable_formats();
double relative_error(const Tensor& got, const Tensor& wanted);

/// Whether `attempt` throws an Error of this code whose text holds all these parts.
testing::AssertionResult fails(const std::function<void()>& attempt, ErrorCode code,
                               const std::vector<std::string>& parts);

/// A fresh folder, removed with all in it.
class Folder {
 public:
  Folder();
  ~Folder();
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;

  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }
  [[nodiscard]] std::filesystem::path write(const std::string& name,
                                            std::string_view content) const;
  [[nodiscard]] std::string read(const std::string& name) const;

 private:
  std::filesystem::path path_;
};

}  // namespace tensoryard::test

#define EXPECT_ERROR(statement, code, ...)                                     \
  EXPECT_TRUE(::tensoryard::test::fails([&] { static_cast<void>(statement); }, \
                                        ::tensoryard::ErrorCode::code, {__VA_ARGS__}))
