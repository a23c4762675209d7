#include "graph/profiler.hpp"

#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>

#include "runtime/device_state.hpp"

namespace tensoryard {
namespace {

std::string step_of(const Timing& timing) {
  return timing.step ? fmt::format("{} for {}", name(*timing.step), timing.step_for) : "";
}

}  // namespace

void internal::Profiler::time(DeviceState& device, Label label,
                              const std::function<void()>& queue) {
  const auto now = [&] {
    device.scheduler.wait(device.current_stream());
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  };
  const Purpose purpose = context().purpose;
  const ContextScope unobserved({});
  const double start = now();
  queue();
  const double end = now();
  profile.timings.push_back({std::string(label.op), std::string(label.kernel), device.name,
                             purpose.step, std::string(purpose.op), start, end - start});
}

Profile profile(const std::function<void()>& work) {
  internal::Profiler profiler;
  internal::Context inner = internal::context();
  inner.profiler = &profiler;
  const internal::ContextScope scope(inner);
  work();
  return std::move(profiler.profile);
}

std::string Profile::table() const {
  using Key = std::array<std::string, 4>;
  std::map<Key, std::pair<double, std::int64_t>> sums;
  std::array<std::size_t, 4> widths{2, 6, 6, 4};
  double total = 0;
  for (const Timing& timing : timings) {
    const Key key{timing.op, timing.kernel, timing.device, step_of(timing)};
    sums[key].first += timing.seconds;
    ++sums[key].second;
    total += timing.seconds;
    std::ranges::transform(widths, key, widths.begin(), [](std::size_t width, const auto& text) {
      return std::max(width, text.size());
    });
  }
  std::vector<std::pair<Key, std::pair<double, std::int64_t>>> rows(sums.begin(), sums.end());
  std::ranges::stable_sort(rows, std::greater{}, [](const auto& row) { return row.second; });
  const auto padded = [&](const Key& key) {
    return fmt::format("{:{}}  {:{}}  {:{}}  {:{}}", key[0], widths[0], key[1], widths[1], key[2],
                       widths[2], key[3], widths[3]);
  };
  std::string text =
      fmt::format("{} {:>8} {:>11} {:>6}\n", padded({"OP", "KERNEL", "DEVICE", "STEP"}), "CALLS",
                  "MS", "SHARE");
  for (const auto& [key, sum] : rows) {
    text += fmt::format("{} {:8} {:11.3f} {:5.1f}%\n", padded(key), sum.second, 1e3 * sum.first,
                        100 * sum.first / total);
  }
  return text;
}

std::string Profile::trace() const {
  using Json = nlohmann::json;
  Json events = Json::array();
  std::map<std::string, std::size_t> tracks;
  for (const Timing& timing : timings) {
    const auto [track, is_new] = tracks.emplace(timing.device, tracks.size() + 1);
    if (is_new) {
      events.push_back({{"ph", "M"},
                        {"name", "thread_name"},
                        {"pid", 1},
                        {"tid", track->second},
                        {"args", {{"name", timing.device}}}});
    }
    events.push_back({{"ph", "X"},
                      {"name", timing.op},
                      {"pid", 1},
                      {"tid", track->second},
                      {"ts", 1e6 * timing.start},
                      {"dur", 1e6 * timing.seconds},
                      {"args", {{"kernel", timing.kernel}, {"step", step_of(timing)}}}});
  }
  return Json{{"traceEvents", events}}.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace tensoryard
