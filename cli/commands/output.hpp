// Printing.
#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "notation.hpp"

namespace tensoryard::cli {

using Json = nlohmann::ordered_json;

void print_json(const Json& json);
Json to_json(const Shape& shape);

/// In aligned columns, with control characters escaped.
void print_table(const std::vector<Words>& rows);

/// As in "1.5 GiB".
std::string size_text(std::int64_t bytes);

}  // namespace tensoryard::cli
