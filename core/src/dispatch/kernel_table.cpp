#include "dispatch/kernel_table.hpp"

#include "dispatch/additions.hpp"
#include "runtime/runtime_state.hpp"

namespace tensoryard::internal {

const Rule* Kernel::rule(int index) const {
  const std::size_t position =
      !op->info.operands.empty() && op->info.operands.back().repeats ? 0 : index;
  return position < operands.size() ? &operands[position] : nullptr;
}

void KernelTable::add(const std::string& plugin, const TyKernel& row) {
  if (row.op == nullptr || row.device == nullptr || row.run == nullptr || row.results == nullptr ||
      row.result_count < 1 || row.operand_count < 0 ||
      (row.operand_count > 0 && row.operands == nullptr)) {
    fail(ErrorCode::plugin, "a kernel for '{}' lacks its op, device, rules or `run`",
         row.op != nullptr ? row.op : "");
  }
  const Op* const op = op_named(row.op);
  if (op == nullptr) {
    return;  // a newer core's
  }
  Kernel kernel{.op = op,
                .row = static_cast<int>(kernels_.size()),
                .plugin = plugin,
                .name = row.name != nullptr ? plugin + "/" + row.name : plugin,
                .device = row.device,
                .result = intern(row.results[0]),
                .second_result = row.result_count > 1 ? intern(row.results[1]) : Rule(),
                .priority = row.priority,
                .flags = row.flags,
                .prepare = row.prepare,
                .run = row.run,
                .user_data = row.user_data};
  for (const TyRule& rule : std::span(row.operands, row.operand_count)) {
    kernel.operands.push_back(intern(rule));
  }
  for (const std::string& option : split(row.options != nullptr ? row.options : "")) {
    const auto found = std::ranges::find(op->info.options, option, &OptionInfo::name);
    kernel.options |=
        found != op->info.options.end() ? 1U << (found - op->info.options.begin()) : 0;
  }
  int namesakes = 0;
  for (Kernel& other : kernels_) {
    if (other.op == op && other.name == kernel.name && other.device == kernel.device) {
      other.id = fmt::format("{}#{}", other.name, ++namesakes);
    }
  }
  kernel.id = namesakes > 0 ? fmt::format("{}#{}", kernel.name, namesakes + 1) : kernel.name;
  kernels_.push_back(std::move(kernel));
}

void KernelTable::add(const TyPacking& packing) {
  if (packing.name == nullptr || packing.bytes == nullptr || packing.pack == nullptr ||
      packing.unpack == nullptr) {
    fail(ErrorCode::plugin, "a packing lacks its name or a function");
  }
  Packing& entry = packings_[intern_packing(packing.name) - 1];
  if (entry.pack != nullptr) {
    fail(ErrorCode::plugin, "the packing '{}' is already defined", entry.name);
  }
  entry = {entry.name, packing.bytes, packing.pack, packing.unpack, packing.user_data};
}

void KernelTable::check_packings() const {
  for (const Packing& packing : packings_) {
    if (packing.pack == nullptr) {
      fail(ErrorCode::plugin, "a kernel names the packing '{}', which is not defined",
           packing.name);
    }
  }
}

// What a plugin brought has no other definition than its own row. Given only contiguous copies,
// that row can at least show whether it reads a view as the same values.
void KernelTable::keep_only_references() {
  std::erase_if(kernels_, [](const Kernel& kernel) { return (kernel.flags & TY_REFERENCE) == 0; });
  const auto takes_added = [](const Rule& rule) { return (rule.dtypes >> TY_ADDED).any(); };
  for (int row = 0; Kernel& kernel : kernels_) {
    kernel.row = row++;
    if (kernel.op->is_added || takes_added(kernel.result) ||
        std::ranges::any_of(kernel.operands, takes_added)) {
      kernel.flags &= ~TY_IN_PLACE;
      kernel.result.layout |= TY_CONTIGUOUS;
      for (Rule& rule : kernel.operands) {
        rule.layout |= TY_CONTIGUOUS;
      }
    }
  }
}

std::vector<KernelInfo> KernelTable::list() const {
  const std::vector<Dtype> known = known_dtypes();
  const auto describe = [&](const Rule& rule) {
    KernelInfo::Rule described{.is_packed = rule.packing != 0};
    std::ranges::copy_if(known, std::back_inserter(described.dtypes),
                         [&](Dtype dtype) { return rule.accepts(dtype); });
    return described;
  };
  std::vector<KernelInfo> rows;
  for (const Kernel& kernel : kernels_) {
    rows.push_back({.op = std::string(kernel.op->info.name),
                    .plugin = kernel.plugin,
                    .name = kernel.name,
                    .id = kernel.id,
                    .device = kernel.device,
                    .result = describe(kernel.result),
                    .is_reference = (kernel.flags & TY_REFERENCE) != 0});
    std::ranges::transform(kernel.operands, std::back_inserter(rows.back().operands), describe);
    for (int index = 0; index < 64; ++index) {
      if (kernel.is_absent_on(index)) {
        rows.back().absent_on.push_back(
            kernel.device == "cpu" ? kernel.device : fmt::format("{}:{}", kernel.device, index));
      }
    }
  }
  return rows;
}

void KernelTable::roll_back(Mark mark) {
  kernels_.resize(mark.kernels);
  packings_.resize(mark.packings);
}

Rule KernelTable::intern(const TyRule& given) {
  Rule rule{.layout = given.layout};
  for (std::string_view rest = given.dtypes != nullptr ? given.dtypes : ""; !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(rest.size(), word.size() + 1));
    rule.takes_scalar |= word == "scalar";
    if (const std::optional<Dtype> dtype = find_known_dtype(word)) {
      rule.dtypes.set(static_cast<std::size_t>(*dtype));
    }
  }
  rule.packing = given.packing != nullptr ? intern_packing(given.packing) : 0;
  return rule;
}

std::uint8_t KernelTable::intern_packing(std::string_view name) {
  const auto index = std::ranges::find(packings_, name, &Packing::name) - packings_.begin();
  if (index == UINT8_MAX) {
    fail(ErrorCode::plugin, "there are more than {} packings", UINT8_MAX);
  }
  if (index == std::ssize(packings_)) {
    packings_.push_back({.name = std::string(name)});
  }
  return static_cast<std::uint8_t>(index + 1);
}

std::vector<const Kernel*> KernelTable::ranked(const Op& op, const DeviceState& device,
                                               std::span<const Dtype> dtypes) const {
  const std::vector<Route>& routes = device.runtime.config.routes;
  const auto name_of = [](Dtype dtype) { return name(dtype); };
  const auto route_rank = [&](const Kernel& kernel) {
    return std::ranges::find_if(routes,
                                [&](const Route& route) {
                                  return route.backend == kernel.plugin &&
                                         (route.op.empty() || route.op == op.info.name) &&
                                         (route.dtype.empty() ||
                                          std::ranges::contains(dtypes, route.dtype, name_of));
                                }) -
           routes.begin();
  };
  std::vector<const Kernel*> rows;
  for (const Kernel& kernel : kernels_) {
    if (kernel.op == &op && kernel.device == device.kind) {
      rows.push_back(&kernel);
    }
  }
  std::ranges::stable_sort(rows, {}, [&](const Kernel* kernel) {
    return std::tuple((kernel->flags & TY_REFERENCE) != 0, route_rank(*kernel),
                      -std::int64_t{kernel->priority}, std::string_view(kernel->plugin));
  });
  return rows;
}

}  // namespace tensoryard::internal
