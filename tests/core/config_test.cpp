// The config file, plugins and devices.
#include "support/support.hpp"

namespace tensoryard::test {
namespace {

Runtime with_small_plugins(std::string_view toml) {
  Config config = Config::from_toml(toml, "app.toml");
  config.plugin_paths.emplace_back(TY_TEST_PLUGINS "/small");
  config.log = LogLevel::off;
  return Runtime(config);
}

std::string refusal_of(const Runtime& loaded, std::string_view plugin) {
  const std::vector<PluginInfo> plugins = loaded.plugins();
  return std::ranges::find(plugins, plugin, &PluginInfo::name)->refusal;
}

std::string relu_kernel(const Runtime& loaded) {
  return explain("relu", {counting({2}, loaded.cpu())}).actions.at(0).kernel;
}

TEST(Config, ReadsEveryKey) {
  const Config config = Config::from_toml(R"(
    devices = ["cuda", "vulkan", "cpu"]
    require = ["cuda"]
    optional = ["acme"]
    disable = ["vulkan"]
    threads = 8
    plugin_paths = ["plugins", "/opt/plugins"]
    precision = "fast"
    log = "debug"
    [adapt]
    fallback = "deny"
    [backend.cpu]
    kernels = "reference"
    [[route]]
    op = "linear"
    dtype = "q4_k"
    backend = "acme")",
                                          "/etc/app/tensoryard.toml");
  EXPECT_THAT(config.devices, ElementsAre("cuda", "vulkan", "cpu"));
  EXPECT_THAT(config.require, ElementsAre("cuda"));
  EXPECT_THAT(config.optional, ElementsAre("acme"));
  EXPECT_THAT(config.disable, ElementsAre("vulkan"));
  EXPECT_EQ(config.threads, 8);
  EXPECT_THAT(config.plugin_paths, ElementsAre("/etc/app/plugins", "/opt/plugins"));
  EXPECT_EQ(config.precision, Precision::fast);
  EXPECT_EQ(config.log, LogLevel::debug);
  EXPECT_EQ(config.adapt.at(Step::fallback), Policy::deny);
  EXPECT_EQ(config.backend.at("cpu").at("kernels"), "reference");
  EXPECT_THAT(config.routes, ElementsAre(testing::FieldsAre("linear", "q4_k", "acme")));
}

TEST(Config, TakesFilesAsPeopleSaveThem) {
  const Config config = Config::from_toml(
      "\xef\xbb\xbf"
      "devices = ' CPU '\r\nlog = 'Error'\r\n");
  EXPECT_THAT(config.devices, ElementsAre("cpu"));
  EXPECT_EQ(config.log, LogLevel::error);
  EXPECT_THAT(Config::from_toml("devices = 'CUDA:1, cpu'").devices, ElementsAre("cuda:1", "cpu"));
  for (const std::string& wide : {std::string("\xff\xfe#\0", 4), std::string("\0#", 2)}) {
    EXPECT_ERROR(Config::from_toml(wide), config, "UTF-16");
  }
  EXPECT_ERROR(Config::from_toml("# caf\xe9"), config, "config:1", "utf-8");
  EXPECT_ERROR(Config::from_toml("log = 'off'\r\ndevices = “cpu”\r\n"), config, "config:2",
               "in: devices = “cpu”");
}

TEST(Config, RefusesADeviceWhereOnlyAPluginHasAnEffect) {
  for (const char* const toml :
       {"disable = 'cuda:1'", "[backend.'cuda:1']", "route = {backend = 'cuda:1'}"}) {
    EXPECT_ERROR(with_small_plugins(toml), config, "app.toml:1", "a plugin, such as 'cuda'");
  }
}

TEST(Config, RefusesNestingThatWouldOverflowTheStack) {
  std::string key = "a";
  while (key.size() < 800'000) {
    key += ".a";
  }
  EXPECT_ERROR(Config::from_toml(key + " = 1"), config, "2048 dots");
  EXPECT_ERROR(Config::from_toml(key.substr(0, 4097) + " = 1"), config, "unknown key 'a'");
  EXPECT_ERROR(Config::from_toml("a = " + std::string(800'000, '[')), config, "nested");
  EXPECT_ERROR(Config::from_toml(std::string((1 << 20) + 1, ' ')), config, "1 MiB");
}

TEST(Config, NamesTheLineAndTheNearestRightName) {
  EXPECT_ERROR(with_small_plugins("\ndevice = 'cpu'"), config, "app.toml:2",
               "did you mean 'devices'?");
  EXPECT_ERROR(with_small_plugins("\n\ndevices = ['cdua']"), config, "app.toml:3",
               "did you mean 'cuda'?");
  EXPECT_ERROR(with_small_plugins("[adapt]\nfalback = 'deny'"), config, "app.toml:2", "'fallback'");
  EXPECT_ERROR(with_small_plugins("[adapt]\ncast = 'never'"), config, "allow, warn, deny");
  EXPECT_ERROR(with_small_plugins("[backend.cpu]\nkernel = 'tuned'"), config, "app.toml:2",
               "'kernels'");
  EXPECT_ERROR(with_small_plugins("[backend.cpu]\nkernels = 'tunde'"), config, "app.toml:2",
               "'tuned'");
  EXPECT_ERROR(with_small_plugins("[backend.acmi]"), config, "app.toml:1", "'acme'");
  EXPECT_ERROR(with_small_plugins("[[route]]\nbackend = 'acme'\nop = 'rellu'"), config,
               "app.toml:3", "'relu'");
  EXPECT_ERROR(with_small_plugins("[[route]]\nbackend = 'acme'\ndtype = 'q4k'"), config,
               "app.toml:3", "'q4_k'");
  EXPECT_ERROR(with_small_plugins("threads = 0"), config, "app.toml:1", "from 1 to");
  EXPECT_ERROR(with_small_plugins("threads = "), config, "app.toml:1");
  EXPECT_ERROR(Config::from_file("/no/such.toml"), config, "/no/such.toml", "No such file");
  EXPECT_ERROR(Config::from_file("/"), config, "directory");
}

TEST(Config, SkipsTheEntriesOfAbsentOptionalAndShippedPlugins) {
  const Runtime loaded = with_small_plugins(
      "devices = ['vulkan', 'npu:1', 'cpu']\noptional = 'npu'\nbackend.npu.anything = 1\nroute = "
      "[{op = 'its_own', backend = 'npu'}]");
  EXPECT_EQ(loaded.default_device().name(), "cpu");
}

TEST(Plugins, EachRefusalKeepsItsReason) {
  const Runtime loaded = with_small_plugins("disable = 'acme'");
  EXPECT_THAT(refusal_of(loaded, "other_version"), HasSubstr("ABI version 2"));
  EXPECT_THAT(refusal_of(loaded, "no_entry"), HasSubstr("does not export tensoryard_plugin"));
  EXPECT_THAT(refusal_of(loaded, "missing_dependency"), HasSubstr("libtest_dependency.so"));
  EXPECT_THAT(refusal_of(loaded, "failing"), HasSubstr("its licence has expired"));
  EXPECT_THAT(refusal_of(loaded, "malformed"), HasSubstr("`run`"));
  EXPECT_THAT(refusal_of(loaded, "acme"), HasSubstr("disables"));
  EXPECT_EQ(refusal_of(loaded, "older"), "");
  EXPECT_ERROR(with_small_plugins("require = 'missing_dependency'"), plugin, "app.toml:1",
               "libtest_dependency.so");
}

TEST(Plugins, TheFirstMatchingRouteWinsThenPriority) {
  EXPECT_THAT(relu_kernel(with_small_plugins("")), HasSubstr("cpu/"));
  EXPECT_THAT(relu_kernel(with_small_plugins(
                  "route = [{backend = 'failing'}, {dtype = 'bf16', backend = 'acme'}]")),
              HasSubstr("cpu/"));
  EXPECT_EQ(relu_kernel(with_small_plugins("backend.cpu.kernels = 'reference'")), "acme");
  const Runtime routed = with_small_plugins(
      "route = [{op = 'relu', dtype = 'f32', backend = 'older'}, {backend = 'acme'}]");
  EXPECT_EQ(relu_kernel(routed), "older");
  EXPECT_THAT(values(relu(tensor({-1, 2}, {2}, f32, routed.cpu()))), ElementsAre(0, 2));
}

TEST(Plugins, AnOpWithNoKernelIsAClearError) {
  const Runtime bare = with_small_plugins("disable = 'cpu'");
  EXPECT_ERROR(tanh(empty({2}, f32, bare.cpu())), unsupported, "tanh(x: f32[2])",
               "cpu has no kernel");
}

TEST(Devices, TheFirstThatWorksIsTheDefault) {
  EXPECT_EQ(late_runtime("disable = ['cuda', 'vulkan']").default_device().name(), "late:0");
  EXPECT_EQ(late_runtime("devices = ['late:2']").default_device().name(), "late:2");
  std::vector<std::string> log;
  EXPECT_EQ(late_runtime("devices = ['late:3', 'late:1']", &log).default_device().name(), "late:1");
  EXPECT_THAT(log, ElementsAre("late:3: its fan is stuck"));
  EXPECT_ERROR(late_runtime("devices = 'late:3'").default_device(), device, "its fan is stuck");
  EXPECT_ERROR(late_runtime().device("late:4"), device, "the last is late:3");
  EXPECT_ERROR(late_runtime().device("lat"), device, "did you mean 'late'?");
}

TEST(Devices, AMissingDriverIsAReasonAndNoWarning) {
  std::vector<std::string> log;
  const Runtime loaded =
      late_runtime("devices = ['late', 'cpu']\nbackend.late.driver = false", &log);
  EXPECT_EQ(loaded.default_device().name(), "cpu");
  EXPECT_THAT(loaded.devices(), testing::Contains(testing::Field(&DeviceInfo::refusal,
                                                                 "late: no driver is installed")));
  EXPECT_THAT(log, ElementsAre());
  EXPECT_ERROR(late_runtime("require = 'late'\nbackend.late.driver = false"), plugin, "required",
               "no driver");
}

}  // namespace
}  // namespace tensoryard::test
