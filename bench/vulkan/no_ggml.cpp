#include "contestant.hpp"

std::optional<bench::Contestant> bench::ggml_contestant(const Problem& /*problem*/) { return {}; }
