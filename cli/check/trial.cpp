#include "check/trial.hpp"

#include <fmt/format.h>

#include "check/compare.hpp"

namespace tensoryard::check {
namespace {

std::string describe(const std::optional<Error>& error) {
  return error ? fmt::format("fails ({})", error->what()) : "works";
}

bool end_alike(const std::optional<Error>& a, const std::optional<Error>& b) {
  return a && b ? a->code() == b->code() : !a && !b;
}

/// Backends may leave to the CPU f64 arithmetic, quantizing to formats other than q8_0, and what
/// other plugins have brought.
bool may_fall_back(const cli::Arguments& arguments, const Explanation& route) {
  const auto is_exempt = [](Dtype dtype) { return dtype == f64 || is_added(dtype); };
  return route.dtype == f64 ||
         std::ranges::any_of(arguments.tensors(), is_exempt, &Tensor::dtype) ||
         (is_quantized(route.dtype) && route.dtype != q8_0);
}

bool is_fast(const cli::Arguments& arguments, const Runtime& runtime) {
  const auto given = arguments.named.find("precision");
  if (given == arguments.named.end()) {
    return runtime.config().precision == Precision::fast;
  }
  const auto* const choice = std::get_if<std::string>(&given->second);
  return choice != nullptr && *choice == "fast";
}

Tensor out_of(const cli::Arguments& arguments) {
  const auto out = arguments.named.find("out");
  const Tensor* const tensor =
      out != arguments.named.end() ? std::get_if<Tensor>(&out->second) : nullptr;
  return tensor != nullptr ? *tensor : Tensor();
}

bool writes_an_operand(const OpInfo& op, const cli::Words& words) {
  return std::ranges::any_of(words, [](const auto& word) { return word.starts_with("out=@"); }) ||
         std::ranges::any_of(op.operands, &OperandInfo::is_written);
}

}  // namespace

Trial::Trial(const OpInfo& op, const cli::Words& words, cli::Samples& samples,
             const Runtime& runtime, const Device& device, Placing placing)
    : runtime_(runtime),
      device_(device),
      subject_(op, words, samples, device),
      reference_(op, words, samples, samples.runtime().cpu()) {
  reference_.named.erase("kernel");
  refusal_ = error_of([&] { expected_ = reference_.explain(); });
  if (placing == Placing::guarded && !expected_.actions.empty() && !writes_an_operand(op, words)) {
    guarded_ = subject_.around_out ? Guarded(out_of(subject_), subject_.around_out)
                                   : Guarded(expected_.shape, expected_.dtype, device);
    subject_.named.insert_or_assign("out", guarded_->view());
    reference_.named.erase("out");
  }
  not_explained_ = error_of([&] { route_ = subject_.explain(); });
}

std::optional<std::string> Trial::verdict() {
  std::vector<Tensor> results;
  std::string trespass;
  const std::optional<Error> not_done = error_of([&] {
    const GuardScope guards;
    results = subject_.call();
    trespass = guards.trespass();
  });
  if (!end_alike(not_explained_, not_done)) {
    return fmt::format("explain {}, but the call {}", describe(not_explained_), describe(not_done));
  }
  if (not_done && not_done->code() == ErrorCode::denied && !refusal_ &&
      may_fall_back(reference_, expected_)) {
    return std::nullopt;
  }
  if (!not_done && refusal_ && refusal_->code() == ErrorCode::unsupported) {
    return fmt::format("there is nothing to compare it with, such as a row with TY_REFERENCE ({})",
                       refusal_->what());
  }
  if (not_done || refusal_) {
    return end_alike(not_done, refusal_)
               ? ""
               : fmt::format("it {}, but the reference {}", describe(not_done), describe(refusal_));
  }
  return trespass.empty() ? judge(std::move(results)) : trespass;
}

std::string Trial::judge(std::vector<Tensor> results) {
  Tensor& result = results[0];
  if (result.dtype() != expected_.dtype || result.shape() != expected_.shape ||
      std::ranges::count(results, device_, &Tensor::device) != std::ssize(results)) {
    return fmt::format("the result is {} on {}", to_string(result), result.device().name());
  }
  if (guarded_) {
    guarded_->fetch(runtime_.cpu());
    result = guarded_->view();
    if (std::string trespass = guarded_->trespass(); !trespass.empty()) {
      return trespass;
    }
  }
  const Tensor reference_out = out_of(reference_);
  std::string wrong = shortfall(results, reference_, is_fast(subject_, runtime_));
  if (wrong.empty() && reference_out && result.count() != 0) {
    // With the result itself made equal, all that lies round it must be too.
    const auto dense = [](const Tensor& tensor) {
      return is_quantized(tensor.dtype()) ? tensor.bytes() : tensor;
    };
    copy(dense(result).to(reference_out.device()), {.out = dense(reference_out)});
    wrong = first_difference(subject_.around_out, reference_.around_out);
    wrong = wrong.empty() ? "" : "outside `out`, " + wrong;
  }
  return wrong;
}

}  // namespace tensoryard::check
