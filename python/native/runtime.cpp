// The module, its one runtime, and how calls meet streams, the GIL and `fork`.
#include <nanobind/stl/filesystem.h>

#include <thread>

#include "native.hpp"

namespace tensoryard::python {
namespace {

struct State {
  std::optional<Runtime> runtime;
  std::map<std::pair<std::string, std::uintptr_t>, Stream> wrapped_streams;
  std::vector<Device> gpus;  ///< that calls have used
  std::vector<Tensor> kept_for_captures;
};

// Never destroyed: at exit, and in a child of `fork`, Python's objects and drivers may be gone.
State& state = *new State();

int calls_without_gil = 0;
int gil_keepers = 0;
thread_local bool is_in_capture = false;

/// A fork must not copy a lock that a call holds, and an exit must not destroy what one uses. So
/// each waits for the calls that have let go of the GIL, and until it is done, new calls keep it.
class WithoutGil {
 public:
  WithoutGil() {
    if (gil_keepers == 0) {
      ++calls_without_gil;
      thread_ = PyEval_SaveThread();
    }
  }
  ~WithoutGil() {
    if (thread_ != nullptr) {
      PyEval_RestoreThread(thread_);
      --calls_without_gil;
    }
  }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  PyThreadState* thread_ = nullptr;
};

void stop_other_calls() {
  ++gil_keepers;
  while (calls_without_gil > 0) {
    const nb::gil_scoped_release released;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

void after_fork_in_child() {
  gil_keepers = 0;
  [[maybe_unused]] static const State* inherited;
  inherited = new State(state);  // so that `configure` never closes the parent's devices
}

void configure(const Config& config) {
  State next{.runtime = Runtime(config), .kept_for_captures = state.kept_for_captures};
  std::swap(state, next);
}

void raise_in_python(const std::exception_ptr& thrown, void* type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::handle error_type(static_cast<PyObject*>(type));
    PyErr_SetObject(error_type.ptr(),
                    error_type(printable(error.what()), name(error.code())).ptr());
  }
}

struct Captured {
  Graph graph;
  nb::object result;
};

Captured capture_calls(const nb::callable& work) {
  nb::object result;
  const bool was_in_capture = std::exchange(is_in_capture, true);
  const std::shared_ptr<void> restore(nullptr, [&](void*) { is_in_capture = was_in_capture; });
  Graph graph = capture([&] { result = work(); });
  return {std::move(graph), std::move(result)};
}

void bind_devices(nb::module_& module) {
  nb::class_<DeviceInfo>(module, "DeviceInfo")
      .def_ro("name", &DeviceInfo::name)
      .def_ro("description", &DeviceInfo::description)
      .def_ro("memory", &DeviceInfo::memory, "In bytes; 0 if unknown.")
      .def_ro("refusal", &DeviceInfo::refusal, "Why it cannot be used, or nothing.")
      .def("__repr__", [](const DeviceInfo& device) {
        return "<" + device.name + ": " +
               (device.refusal.empty() ? device.description : device.refusal) + ">";
      });
  module.def(
      "devices", [] { return runtime().devices(); },
      "Every backend's devices, without starting them.");
  module.def(
      "default_device", [] { return runtime().default_device().name(); },
      "The first of the config's devices that works.");
  module.def(
      "wait",
      [](nb::handle name) {
        const Device device = device_from(name);
        run({}, [&] { device.wait(); });
      },
      "device"_a = nb::none(), nb::sig("def wait(device: str | None = None) -> None"),
      "Blocks until a device's queued work has ended, and raises any fault that it met.");
}

void bind_graphs(nb::module_& module) {
  nb::class_<Captured>(module, "Graph", "Calls whose shapes, views and addresses are fixed.")
      .def(
          "replay",
          [](const Captured& self) {
            run(std::vector(state.gpus), [&] { self.graph.replay(); });
            return self.result;
          },
          nb::sig("def replay(self) -> typing.Any"),
          "Runs the calls, which read their inputs anew. Gives what the captured work returned.");
  module.def("capture", capture_calls, "work"_a,
             nb::sig("def capture(work: collections.abc.Callable[[], object]) -> Graph"),
             "Records the calls that `work` makes on this thread, and runs none of them.");

  nb::class_<Timing>(module, "Timing", "One kernel, or one copy between devices.")
      .def_ro("op", &Timing::op)
      .def_ro("kernel", &Timing::kernel)
      .def_ro("device", &Timing::device)
      .def_ro("seconds", &Timing::seconds);
  nb::class_<Profile>(module, "Profile")
      .def_ro("timings", &Profile::timings)
      .def("__repr__", &Profile::table)
      .def("trace", &Profile::trace, "As JSON that Perfetto opens.");
  module.def(
      "profile", [](const nb::callable& work) { return profile([&] { work(); }); }, "work"_a,
      nb::sig("def profile(work: collections.abc.Callable[[], object]) -> Profile"),
      "Times the calls and replays that `work` makes on this thread.");
}

}  // namespace

const Runtime& runtime() {
  if (!state.runtime) [[unlikely]] {
    state.runtime.emplace();
  }
  return *state.runtime;
}

Device device_from(nb::handle name) {
  return name.is_none() ? runtime().default_device() : runtime().device(nb::str(name).c_str());
}

bool is_recording() { return is_in_capture; }

Stream wrapped_stream(const Device& device, std::uintptr_t native) {
  const auto known = state.wrapped_streams.find({device.name(), native});
  if (known != state.wrapped_streams.end()) {
    return known->second;
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python passes streams as integers
  const Stream stream = device.wrap_stream(reinterpret_cast<void*>(native));
  return state.wrapped_streams.emplace(std::pair(device.name(), native), stream).first->second;
}

CurrentStream::CurrentStream(const Device& device) : stream(device.stream()) {
  // A tensor from before `configure` stays on its own runtime's streams.
  if (!device.name().starts_with("cuda:") ||
      (!std::ranges::contains(state.gpus, device) && device != runtime().device(device.name()))) {
    return;
  }
  if (!std::ranges::contains(state.gpus, device)) {
    state.gpus.push_back(device);
  }
  static const nb::handle ask =
      nb::getattr(nb::module_::import_("tensoryard._streams"), "torch_stream").release();
  if (const nb::object found = ask(exchange_device(device).second); !found.is_none()) {
    stream = wrapped_stream(device, nb::cast<std::uintptr_t>(found[0]));
    is_capturing = nb::cast<bool>(found[1]);
  }
}

void run(std::span<const Device> devices, const std::function<void()>& work) {
  if (devices.empty()) {
    const WithoutGil released;
    work();
  } else if (devices[0].is_host()) {
    run(devices.subspan(1), work);
  } else {
    const CurrentStream current(devices[0]);
    const StreamScope scope(current.stream);
    const auto rest = [&] { run(devices.subspan(1), work); };
    if (current.is_capturing) {
      state.kept_for_captures.append_range(allocations_of(rest));
    } else {
      rest();
    }
  }
}

void bind_runtime(nb::module_& module) {
  nb::object error_type = nb::module_::import_("tensoryard._types").attr("Error");
  nb::register_exception_translator(raise_in_python, error_type.release().ptr());
  nb::module_::import_("os").attr("register_at_fork")(
      "before"_a = nb::cpp_function(stop_other_calls),
      "after_in_parent"_a = nb::cpp_function([] { --gil_keepers; }),
      "after_in_child"_a = nb::cpp_function(after_fork_in_child));
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(stop_other_calls));

  module.def("_version", [] { return ty_version(); });
  module.def(
      "_configure_file",
      [](const std::filesystem::path& path) { configure(Config::from_file(path)); },
      nb::sig("def _configure_file(path: str | os.PathLike[str], /) -> None"));
  module.def("_configure_text", [](std::string_view text) { configure(Config::from_toml(text)); });
  module.def("_release_captured", [] { std::exchange(state.kept_for_captures, {}); });
  bind_devices(module);
  bind_graphs(module);
}

}  // namespace tensoryard::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace tensoryard::python;
  nb::set_leak_warnings(false);  // the library prints nothing by itself
  bind_runtime(module);
  bind_tensor(module);
  bind_files(module);
  bind_ops(module);
}
