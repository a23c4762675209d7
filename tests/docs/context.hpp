// What the docs' C++ samples take as given.
#pragma once

#include <fstream>
#include <iostream>
#include <tensoryard/tensoryard.hpp>

namespace ty = tensoryard;

struct Context {
  ty::Runtime runtime;
  ty::Device device = runtime.cpu();
  ty::File file = runtime.open("model.gguf");
  ty::Tensor weights = file.at("output.weight"), w = weights, x = weights, y = weights;
  ty::Tensor per_column = ty::abs(weights[0]), token = weights[1], position = weights[2];
  ty::Tensor codes = ty::zeros({32, 256}, ty::u8, device);
  ty::Tensor scales = ty::zeros({32, 2}, ty::f16, device);
  ty::Tensor zeros = ty::zeros({32, 2}, ty::u8, device);
  ty::Graph step = ty::capture([this] { y = ty::neg(x); });
  void* my_stream = nullptr;
  void* my_device_pointer = nullptr;

  static ty::Tensor model(const ty::Tensor& a, const ty::Tensor& b) { return a + b; }
};
