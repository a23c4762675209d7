#include "io/json.hpp"

#include <nlohmann/json.hpp>

#include "io/formats.hpp"

namespace tensoryard::internal {
namespace {

using Json = nlohmann::json;
using Kind = JsonItem::Kind;

/// Takes the parser's events.
class Walker {
 public:
  explicit Walker(const std::function<void(const JsonItem&)>& meet) : meet_(meet) {}

  bool null() { return pass(Kind::null, "null"); }
  bool boolean(bool value) { return pass(Kind::other, value ? "true" : "false"); }
  bool number_integer(std::int64_t value) { return pass(Kind::other, std::to_string(value)); }
  bool number_unsigned(std::uint64_t value) { return pass(Kind::whole_number, "", value); }
  bool number_float(double /*value*/, const std::string& text) { return pass(Kind::other, text); }
  bool string(const std::string& text) { return pass(Kind::text, text); }
  static bool binary(const Json::binary_t& /*bytes*/) { return false; }  // text has none
  bool start_object(std::size_t /*size*/) { return enter(Kind::object); }
  bool start_array(std::size_t /*size*/) { return enter(Kind::array); }
  bool end_object() { return leave(); }
  bool end_array() { return leave(); }

  bool key(const std::string& text) {
    check_name_length(text.size());
    path_[depth_ - 1] = text;
    return true;
  }

  static bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                          const Json::exception& error) {
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find(' ') + 1);  // the exception's own name
    fail(ErrorCode::file, "it is not valid JSON: {}", reason.substr(0, 200));
  }

 private:
  bool pass(Kind kind, std::string_view text = "", std::uint64_t whole_number = 0) {
    if (kind != Kind::end && ++items_ > most_items) {
      fail(ErrorCode::file, "its JSON has more than {} values", most_items);
    }
    meet_({std::span(path_).first(depth_), kind, text, whole_number});
    return true;
  }

  bool enter(Kind kind) {
    if (depth_ == path_.size()) {
      fail(ErrorCode::file, "its JSON nests more than {} deep", path_.size());
    }
    pass(kind);
    path_[depth_++].clear();
    return true;
  }

  bool leave() {
    --depth_;
    return pass(Kind::end);
  }

  const std::function<void(const JsonItem&)>& meet_;
  std::array<std::string, deepest_json> path_;
  std::size_t depth_ = 0;
  std::int64_t items_ = 0;
};

}  // namespace

void walk_json(std::string_view text, const std::function<void(const JsonItem&)>& meet) {
  Walker walker(meet);
  Json::sax_parse(text, &walker);
}

}  // namespace tensoryard::internal
