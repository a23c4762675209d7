// The whole C++ API.
#pragma once

#include <tensoryard/config.hpp>
#include <tensoryard/device.hpp>
#include <tensoryard/dispatch.hpp>
#include <tensoryard/error.hpp>
#include <tensoryard/file.hpp>
#include <tensoryard/graph.hpp>
#include <tensoryard/ops.hpp>
#include <tensoryard/profile.hpp>
#include <tensoryard/runtime.hpp>
#include <tensoryard/tensor.hpp>
