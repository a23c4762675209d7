// The `tensoryard` command: its usage, and its exit status.
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>

#include "commands/commands.hpp"

namespace tensoryard::cli {
namespace {

constexpr int failed = 1;
constexpr int wrong_usage = 2;

constexpr const char* about_arguments = R"(An ARG is one of:
  FILE:NAME           a tensor in a GGUF or safetensors file
  q4_k[4096,4096]     seeded random data
  2.5                 a number
  name=VALUE          an option, an optional operand, dtype, out, or the only kernel to use
A tensor may be followed by NumPy indices such as [::2, 1:], .T, .broadcast[4,8] or .packed.
`tensoryard ops OP` shows what an op takes.

)";

constexpr const char* about_model =
    "A GGUF or safetensors file, any part of a split model, or an index of shards";

constexpr const char* about_converting =
    R"(Tensors that cannot or should not be quantized are kept, and listed. Names and shapes never change.
OUT appears only when it is whole.

)";

/// What reading a mapped file gives once the file has been cut short.
void report_bus_error(int /*signal*/) {
  constexpr std::string_view message =
      "tensoryard: a file was overwritten, or became unreadable, while it was in use\n";
  std::ignore = write(STDERR_FILENO, message.data(), message.size());
  _exit(failed);
}

void describe_commands(CLI::App& app, Request& request) {
  const auto add = [&](const char* name, const char* summary, void (*action)(const Request&),
                       const std::string& notes, const char* examples) {
    CLI::App* const command =
        app.add_subcommand(name, summary)->footer(notes + "Examples:\n" + examples);
    command->add_option("--device", request.device, "The device to use, such as cpu or cuda:1");
    command->add_option("--config", request.config, "A config file, in place of TENSORYARD_CONFIG");
    command->add_flag("--json", request.as_json, "Print JSON");
    command->callback([&request, action] {
      if (action != check) {  // which opens no file, and reports a plugin's crashes itself
        std::ignore = std::signal(SIGBUS, report_bus_error);
      }
      action(request);
    });
    return command;
  };
  const auto add_call = [&](const char* name, const char* summary, void (*action)(const Request&),
                            const char* examples) {
    CLI::App* const command = add(name, summary, action, about_arguments, examples);
    command->add_option("OP", request.subject, "The op")->required();
    command->add_option("ARG", request.arguments, "Its operands and options");
    return command;
  };

  add("devices", "List plugins and devices, and why any was refused", list_devices, "",
      "  tensoryard devices\n  tensoryard devices --config tensoryard.toml --json");
  add("ops", "Show which ops are native, adapted or unsupported, by dtype and device", list_ops, "",
      "  tensoryard ops --device cpu\n  tensoryard ops linear")
      ->add_option("OP", request.subject, "One op, with its operands and options");
  add_call(
      "run", "Run an op, and print or save the result", run,
      "  tensoryard run add 'f32[2,3]' 1\n"
      "  tensoryard run embedding model.gguf:token_embd.weight 'i64[4]' --out rows.safetensors")
      ->add_option(
          "--out", request.out,
          "Save the result as `out`, or two as `out0` and `out1`, in a .gguf or .safetensors file");
  add_call("explain", "Show the steps and the kernel that a call would take, without running it",
           explain,
           "  tensoryard explain silu 'q8_0[4,64]'\n  tensoryard explain linear 'bf16[8,256]' "
           "'q4_k[256,256].T'");
  add_call("bench", "Time an op, with its weights packed", bench,
           "  tensoryard bench linear 'f32[16,4096]' 'q4_k[4096,4096]' precision=fast");
  CLI::App* const checker =
      add("check", "Compare a device's or a plugin's answers with the reference kernels", check, "",
          "  tensoryard check\n  tensoryard check cpu --rounds 8\n  tensoryard check cpu --case "
          "'relu f32[3,64][:,::2]'");
  checker->add_option("PLUGIN", request.subject,
                      "Check the calls that use this plugin, on all devices");
  checker->add_option("--rounds", request.rounds, "Random views for each case and dtype")
      ->check(CLI::Range(0, 1000))
      ->capture_default_str();
  checker->add_option("--case", request.only_case,
                      "Only this call, op or probe, and in this process, for a debugger");
  checker
      ->add_flag("--fallback", request.with_fallback,
                 "Also run the calls that fall back to the CPU")
      ->excludes("PLUGIN");
  checker->add_flag("--allow-unreached", request.allows_unreached,
                    "Pass even if no case runs some rows");
  checker->add_option("--timeout", request.timeout, "Seconds after which a case has hung")
      ->check(CLI::Range(1, 86400))
      ->capture_default_str();
  add("inspect", "List a file's metadata and tensors", inspect, "",
      "  tensoryard inspect model.safetensors")
      ->add_option("FILE", request.subject, about_model)
      ->required();
  CLI::App* const converter =
      add("convert", "Write a model as GGUF or safetensors, quantizing or dequantizing it", convert,
          about_converting,
          "  tensoryard convert model-f16.gguf model-q4_k.gguf --dtype q4_k --keep output.weight\n"
          "  tensoryard convert model-q4_k.gguf model.safetensors --dtype bf16\n"
          "  tensoryard convert model.safetensors.index.json whole.safetensors");
  converter->add_option("IN", request.subject, about_model)->required();
  converter->add_option("OUT", request.out, "A .gguf or .safetensors file to write")->required();
  converter->add_option(
      "--dtype", request.dtype,
      "A float or a block format, such as bf16 or q4_k; by default, each tensor's own");
  converter
      ->add_option(
          "--keep", request.keep,
          "Leave the tensors whose names match this shell pattern as they are; may be repeated")
      ->allow_extra_args(false);
}

int run_command_line(int argc, char** argv) {
  CLI::App app("Runs tensor ops on backends that are loaded at run time.", "tensoryard");
  app.set_version_flag("--version", TY_VERSION);
  app.require_subcommand(1);
  app.failure_message([](const CLI::App* /*app*/, const CLI::Error& error) {
    return "tensoryard: " + printable(error.what()) + "; see --help\n";
  });
  app.footer(
      "Examples:\n  tensoryard devices\n  tensoryard run softmax 'f32[2,4]'\n  tensoryard run "
      "--help\n\n"
      "Exit status: 0 done, 1 failed, 2 wrong usage.");
  Request request;
  describe_commands(app, request);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : wrong_usage;
  }
  if (std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write the output");
  }
  return 0;
}

}  // namespace
}  // namespace tensoryard::cli

int main(int argc, char** argv) {
  using namespace tensoryard;
  try {
    return cli::run_command_line(argc, argv);
  } catch (const std::exception& exception) {
    std::cerr << "tensoryard: " << printable(exception.what()) << '\n';
    const auto* const error = dynamic_cast<const Error*>(&exception);
    return error != nullptr && error->code() == ErrorCode::argument ? cli::wrong_usage
                                                                    : cli::failed;
  }
}
