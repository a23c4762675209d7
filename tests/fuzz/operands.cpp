// The input is what follows `tensoryard run`, a word to a line. A small call is held to the
// reference kernels, and a large one is only explained.
#include <fmt/format.h>

#include "check/cases.hpp"
#include "check/compare.hpp"
#include "check/report.hpp"
#include "check/trial.hpp"
#include "target.hpp"

namespace tensoryard::fuzz {
namespace {

/// Whether it may ask for random data that takes long to draw. An absurd amount is refused at once.
bool has_large_shape(std::string_view text) {
  for (std::size_t open = text.find('['); open != std::string_view::npos;
       open = text.find('[', open + 1)) {
    std::optional<Shape> shape;
    works([&] { shape = cli::parse_shape(text.substr(open, text.find(']', open) - open + 1)); });
    if (shape && !is_small(*shape) && std::ranges::max(*shape) < std::int64_t{1} << 50) {
      return true;
    }
  }
  return false;
}

bool is_worth_running(const cli::Arguments& arguments) {
  bool is_wanted = !arguments.named.contains("kernel");  // if refused: the reference ignores this
  works([&] { is_wanted = is_small(arguments.explain().shape); });
  return is_wanted && std::ranges::all_of(arguments.tensors(), is_small, &Tensor::shape);
}

/// The bounds on the error of a sum are for typical data, and a fuzzer looks for the other kind.
bool is_bad_luck(const std::string& verdict) { return verdict.contains("error is"); }

/// `explain` reads no values, so it cannot foresee this, as with any id into an empty table.
bool refuses_the_data(const cli::Arguments& arguments) {
  const auto error = check::error_of([&] { std::ignore = arguments.call(); });
  return error && error->code() == ErrorCode::data;
}

/// Puts another number or dtype wherever one of them stands, so that the operands still agree.
std::string with_a_word_replaced(std::string_view text, std::minstd_rand& generator) {
  static const std::vector<Dtype> dtypes = all_dtypes();
  constexpr std::array extents{0, 1, 2, 3, 5, 8, 15, 16, 17, 31, 32, 33, 64, 65, 96, 256, 257, 512};
  std::vector<std::string> pieces;  // words, and the single characters between them
  bool is_in_word = false;
  for (const char letter : text) {
    const bool is_word = std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
    (std::exchange(is_in_word, is_word) && is_word ? pieces.back() : pieces.emplace_back()) +=
        letter;
  }
  for (std::size_t tries = 0; tries < pieces.size(); ++tries) {
    const std::string old = pieces[generator() % pieces.size()];
    if (find_dtype(old) || cli::parse_scalar(old)) {
      std::ranges::replace(pieces, old,
                           find_dtype(old) ? std::string(name(dtypes[generator() % dtypes.size()]))
                                           : std::to_string(extents[generator() % extents.size()]));
      break;
    }
  }
  return fmt::format("{}", fmt::join(pieces, ""));
}

}  // namespace

std::vector<std::string> prepare() {
  save("m:1.gguf", {{"w[0]", zeros({4, 32}, q4_0, runtime().cpu())}});
  std::vector<std::string> seeds{"add\nm:1.gguf:w[0][::-2, None, ...].T\n-1.5e3\ndtype=bf16",
                                 "mul\nf32[4,4]\n@0\nout=@0\nkernel=cpu/reference"};
  std::mt19937 generator(1);
  for (const OpInfo* op : ops()) {
    for (const std::string_view outline : op->cases) {
      for (const cli::Words& words : {check::plain_case(*op, outline, f32).value_or(cli::Words()),
                                      check::random_case(*op, outline, {}, generator)}) {
        seeds.push_back(fmt::format("{}\n{}", op->name, fmt::join(words, "\n")));
      }
    }
  }
  return seeds;
}

void try_input(std::string_view input) {
  static const Runtime oracle = check::reference_runtime(runtime());
  const cli::Words line = cli::split(input, '\n');
  // With no slash, a path stays inside the target's folder.
  if (line.empty() || has_large_shape(input) ||
      std::ranges::any_of(line, [](const std::string& word) {
        return word.contains('/') && word != "kernel=cpu/reference";
      })) {
    return;
  }
  const cli::Words words(line.begin() + 1, line.end());
  const Device cpu = runtime().cpu();
  cli::Samples samples(oracle);
  works([&] {
    const OpInfo& op = find_op(line[0]);
    if (is_worth_running(cli::Arguments(op, words, samples, cpu))) {
      check::Trial trial(op, words, samples, runtime(), cpu, check::Placing::as_written);
      const std::string verdict = trial.verdict().value_or("");
      expect(verdict.empty() || is_bad_luck(verdict) || lacks_memory(verdict) ||
                 (refuses_the_data(cli::Arguments(op, words, samples, cpu)) &&
                  refuses_the_data(cli::Arguments(op, words, samples, oracle.cpu()))),
             verdict);
    }
  });
}

}  // namespace tensoryard::fuzz

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names

extern "C" std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t capacity);

/// Few changes to single bytes leave a call that is valid.
extern "C" TY_API std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size,
                                                      std::size_t capacity, unsigned seed) {
  std::minstd_rand generator(seed);
  return generator() % 3 == 0
             ? tensoryard::fuzz::with_a_word_replaced({data, size}, generator).copy(data, capacity)
             : LLVMFuzzerMutate(data, size, capacity);
}

// NOLINTEND(readability-identifier-naming)
