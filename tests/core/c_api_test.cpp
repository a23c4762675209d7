#include <tensoryard/tensoryard.h>

#include <deque>

#include "plugins/late/counts.hpp"
#include "support/support.hpp"

namespace tensoryard::test {
namespace {

class CApi : public testing::Test {
 protected:
  CApi() {
    const TyRuntimeOptions options{
        .config_text = "devices = 'late'\nplugin_paths = '" TY_TEST_PLUGINS "/late'",
        .log =
            [](void* lines, std::int32_t level, const char* line) {
              *static_cast<std::string*>(lines) += std::to_string(level) + line;
            },
        .log_context = &log};
    ok(ty_runtime_new(&options, &runtime));
    ok(ty_device_get(runtime, "cpu", &cpu));
    ok(ty_device_get(runtime, nullptr, &gpu));
    const Floats counted{0, 1, 2, 3, 4, 5};
    x = made(ty_from_bytes, counted.data(), 24, shape({2, 3}), "f32", cpu);
  }

  ~CApi() override {
    ty_runtime_free(runtime);  // first, which the tensors must survive
    ty_device_free(cpu);
    ty_device_free(gpu);
    std::ranges::for_each(tensors_, ty_tensor_free);
  }

  static void ok(TyCode code) { EXPECT_EQ(code, TY_SUCCESS) << ty_last_error(); }

  static void refused(TyCode code, TyCode wanted, const std::string& text) {
    EXPECT_EQ(code, wanted) << text;
    EXPECT_THAT(ty_last_error(), HasSubstr(text));
  }

  const TyShape* shape(const Shape& values) {
    TyShape& kept = shapes_.emplace_back(TyShape{values.rank()});
    std::ranges::copy(values, kept.values);
    return &kept;
  }

  TyTensorRef* made(auto function, auto... arguments) {
    TyTensorRef* tensor = nullptr;
    ok(function(arguments..., &tensor));
    return tensors_.emplace_back(tensor);
  }

  TyTensorRef* called(const char* op, const std::vector<TyArgument>& arguments) {
    return made([&](TyTensorRef** result) {
      return ty_call(op, arguments.data(), static_cast<int>(arguments.size()), result, 1);
    });
  }

  static std::string text_of(auto function, auto... arguments) {
    char* text = nullptr;
    ok(function(arguments..., &text));
    return std::unique_ptr<char, void (*)(char*)>(text, ty_text_free).get();
  }

  static Floats read(const TyTensorRef* tensor, std::size_t count) {
    Floats numbers(count);
    ok(ty_read(tensor, "f32", numbers.data(), 4 * count));
    return numbers;
  }

  std::string log;
  TyRuntime* runtime = nullptr;
  TyDevice* cpu = nullptr;
  TyDevice* gpu = nullptr;
  TyTensorRef* x = nullptr;

 private:
  std::deque<TyShape> shapes_;
  std::vector<TyTensorRef*> tensors_;
};

TEST_F(CApi, TakesViews) {
  EXPECT_THAT(read(made(ty_slice, x, -1, INT64_MAX, INT64_MIN, -2), 4), ElementsAre(2, 0, 5, 3));
  EXPECT_THAT(read(made(ty_select, x, 1, -1), 2), ElementsAre(2, 5));
  EXPECT_THAT(read(made(ty_as_strided, x, shape({2}), shape({3}), 1), 2), ElementsAre(1, 4));
  const TyTensorRef* turned = made(ty_permute, x, shape({1, 0}));
  EXPECT_THAT(read(made(ty_reshape, turned, shape({-1})), 6), ElementsAre(0, 3, 1, 4, 2, 5));
  TyTensorInfo info;
  ok(ty_tensor_info(made(ty_broadcast_to, made(ty_select, x, 0, 1), shape({5, 3})), &info));
  EXPECT_STREQ(info.dtype, "f32");
  EXPECT_STREQ(info.device, "cpu");
  EXPECT_THAT(std::vector(info.shape.values, info.shape.values + info.shape.rank),
              ElementsAre(5, 3));
  EXPECT_EQ(info.strides.values[0], 0);
  EXPECT_EQ(info.offset, 3);
}

TEST_F(CApi, CallsOpsWithEveryKindOfArgument) {
  const TyTensorRef* halves =
      called("fill", {{.name = "value", .kind = TY_ARG_REAL, .real = 0.5},
                      {.name = "shape", .kind = TY_ARG_SHAPE, .shape = shape({1, 3})},
                      {.name = "dtype", .kind = TY_ARG_TEXT, .text = "bf16"},
                      {.name = "device", .kind = TY_ARG_DEVICE, .device = cpu}});
  const TyTensorRef* y = called("linear", {{.tensor = x}, {.tensor = made(ty_pack, halves)}, {}});
  EXPECT_THAT(read(y, 2), ElementsAre(1.5, 6));
  const TyTensorRef* out = made(ty_empty, shape({1, 3}), "f32", cpu);
  called("sum", {{.tensor = x},
                 {.name = "axis", .kind = TY_ARG_INTEGER, .integer = 0},
                 {.name = "keepdims", .kind = TY_ARG_FLAG, .integer = 1},
                 {.name = "out", .tensor = out}});
  EXPECT_THAT(read(out, 3), ElementsAre(3, 5, 7));
}

TEST_F(CApi, ListsExplainsAndLogs) {
  EXPECT_THAT(text_of(ty_runtime_devices, runtime), HasSubstr("late:0 late:1"));
  EXPECT_THAT(text_of(ty_runtime_ops, runtime), HasSubstr(" ada_values "));
  const TyArgument operand{.tensor = made(ty_to, x, gpu)};
  EXPECT_THAT(text_of(ty_explain, "exp", &operand, 1), HasSubstr("step fallback"));
  called("exp", {operand});
  EXPECT_THAT(log, testing::StartsWith("3exp"));
}

TEST_F(CApi, ReportsErrorsAndLeavesResultsAlone) {
  TyTensorRef* result = nullptr;
  const TyArgument operand{.tensor = x};
  const TyShape too_long{9};
  refused(ty_call("rellu", &operand, 1, &result, 1), TY_ERROR_ARGUMENT, "'relu'");
  refused(ty_call("relu", &operand, 1, &result, 2), TY_ERROR_ARGUMENT, "must be 1");
  refused(ty_call("relu", nullptr, 1, &result, 1), TY_ERROR_ARGUMENT, "arguments is NULL");
  refused(ty_reshape(x, shape({4}), &result), TY_ERROR_SHAPE, "6 elements");
  refused(ty_reshape(x, &too_long, &result), TY_ERROR_SHAPE, "rank of shape is 9");
  refused(ty_empty(shape({1}), "f33", cpu, &result), TY_ERROR_DTYPE, "f33");
  refused(ty_pack(nullptr, &result), TY_ERROR_ARGUMENT, "tensor is NULL");
  refused(ty_pack(x, nullptr), TY_ERROR_ARGUMENT, "result is NULL");
  refused(ty_read(x, "f32", Floats(2).data(), 8), TY_ERROR_SHAPE, "takes 24 bytes");
  EXPECT_EQ(result, nullptr);
  TyRuntime* other = nullptr;
  const TyRuntimeOptions options{.config_text = "thread = 1"};
  refused(ty_runtime_new(&options, &other), TY_ERROR_CONFIG, "'threads'");
}

TEST_F(CApi, CutsALongErrorBetweenCharacters) {
  for (std::string name : {"", "x"}) {
    while (name.size() < 3000) {
      name += "é";
    }
    TyDevice* device = nullptr;
    EXPECT_EQ(ty_device_get(runtime, name.c_str(), &device), TY_ERROR_DEVICE);
    EXPECT_THAT(ty_last_error(), testing::EndsWith("éé"));
  }
}

TEST_F(CApi, BorrowsAndReleasesOnce) {
  Floats memory{1, 2, 3};
  int releases = 0;
  const TyMemory lent{.buffer = memory.data(),
                      .byte_offset = 8,
                      .strides = shape({-2}),
                      .release = [](void* count) { ++*static_cast<int*>(count); },
                      .owner = &releases};
  TyTensorRef* tensor = nullptr;
  ok(ty_borrow(&lent, shape({2}), "f32", cpu, &tensor));
  EXPECT_THAT(read(tensor, 2), ElementsAre(3, 1));
  ty_tensor_free(tensor);
  EXPECT_EQ(releases, 1);
  const TyExchange given{.release = lent.release, .owner = &releases};
  refused(ty_import(nullptr, &given, &tensor), TY_ERROR_ARGUMENT, "runtime is NULL");
  EXPECT_EQ(releases, 2);
}

TEST_F(CApi, RunsTheAppsWorkOnAStreamAndInACapture) {
  const TyWork run = [](void* work) { return (*static_cast<std::function<TyCode()>*>(work))(); };
  const TyTensorRef* there = made(ty_to, x, gpu);
  std::function<TyCode()> doubling = [&] {
    called("add", {{.tensor = there}, {.tensor = there}, {.name = "out", .tensor = there}});
    return TY_SUCCESS;
  };
  ::late::Counts counts;
  TyStream* stream = nullptr;
  ok(ty_stream_wrap(gpu, &counts, &stream));
  ok(ty_stream_use(stream, run, &doubling));
  ok(ty_stream_wait(stream));
  EXPECT_EQ(counts.waits, 1);
  ty_stream_free(stream);

  TyGraph* graph = nullptr;
  std::function<TyCode()> reading = [&] { return ty_read(x, "f32", Floats(6).data(), 24); };
  refused(ty_capture(run, &reading, &graph), TY_ERROR_ARGUMENT, "during a capture");
  ok(ty_capture(run, &doubling, &graph));
  ok(ty_graph_replay(graph));
  ok(ty_device_wait(gpu));
  ty_graph_free(graph);
  EXPECT_THAT(read(there, 6), ElementsAre(0, 4, 8, 12, 16, 20));
}

TEST_F(CApi, SavesAndOpensFiles) {
  const Folder folder;
  const char* const name = "a b";
  ok(ty_save((folder / "x.gguf").c_str(), &name, &x, 1));
  save(folder / "y.gguf", NamedTensors{{name, test::runtime().open(folder / "x.gguf").at(name)}},
       {{"layers", {std::uint32_t{7}}}});
  TyFile* file = nullptr;
  refused(ty_file_open(runtime, (folder / "z.gguf").c_str(), &file), TY_ERROR_FILE, "z.gguf");
  ok(ty_file_open(runtime, (folder / "y.gguf").c_str(), &file));
  EXPECT_STREQ(ty_file_name(file, 0), name);
  EXPECT_EQ(ty_file_name(file, 1), nullptr);
  EXPECT_STREQ(ty_file_key(file, 0), "layers");
  EXPECT_EQ(text_of(ty_file_metadata, file, "layers"), "7");
  const TyTensorRef* mapped = made(ty_file_tensor, file, name);
  ty_file_free(file);
  EXPECT_EQ(read(mapped, 6), read(x, 6));
}

}  // namespace
}  // namespace tensoryard::test
