#include "commands/commands.hpp"
#include "commands/output.hpp"

namespace tensoryard::cli {
namespace {

/// Short enough for one line.
std::string summary_of(const MetadataValue& metadata) {
  constexpr std::size_t shown = 6;
  const std::size_t items = std::visit(
      []<class T>(const T& value) -> std::size_t {
        if constexpr (std::ranges::range<T> && !std::is_same_v<T, std::string>) {
          return value.size();
        }
        return 0;
      },
      metadata.value);
  const std::string text = metadata.to_json(shown);
  return fmt::format("{:.100}{}{}", text, text.size() > 100 ? "..." : "",
                     items > shown ? fmt::format(" of {}", items) : "");
}

}  // namespace

void inspect(const Request& request) {
  const File file = request.runtime().open(request.subject);
  const char* const format = file.format() == FileFormat::gguf ? "gguf" : "safetensors";
  const std::vector<std::filesystem::path> parts = file.parts();
  if (request.as_json) {
    nlohmann::json metadata = nlohmann::json::object();
    for (const auto& [key, value] : file.metadata()) {
      metadata[key] = nlohmann::json::parse(value.to_json());
    }
    Json tensors = Json::array();
    for (const FileEntry& entry : file.entries()) {
      tensors.push_back({{"name", entry.name},
                         {"dtype", entry.type},
                         {"shape", to_json(entry.shape)},
                         {"part", entry.part},
                         {"offset", entry.offset},
                         {"bytes", entry.bytes},
                         {"supported", entry.dtype.has_value()}});
    }
    print_json({{"format", format},
                {"parts", Words(parts.begin(), parts.end())},
                {"metadata", metadata},
                {"tensors", tensors}});
    return;
  }
  std::vector<Words> metadata;
  for (const auto& [key, value] : file.metadata()) {
    metadata.push_back({key, summary_of(value)});
  }
  std::vector<Words> tensors{{"TENSOR", "DTYPE", "SHAPE", "SIZE"}};
  std::int64_t bytes = 0;
  for (const FileEntry& entry : file.entries()) {
    tensors.push_back({entry.name, entry.type, to_string(entry.shape),
                       entry.dtype ? size_text(entry.bytes) : "not supported"});
    bytes += entry.bytes;
  }
  fmt::print("{}: {} tensors, {}{}\n\n", format, file.entries().size(), size_text(bytes),
             parts.size() > 1 ? fmt::format(", in {} parts", parts.size()) : "");
  print_table(metadata);
  fmt::print("{}", metadata.empty() ? "" : "\n");
  print_table(tensors);
}

}  // namespace tensoryard::cli
