// `tensoryard check` on plugins that are right, and on one with a fault planted in it.
#include "cli/cli.hpp"

namespace tensoryard::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::Not;

struct Conformance : Cli {
  /// The config's name needs quoting, which a printed command must get right.
  int check(const std::string& plugin, const std::string& more, const std::string& settings = "") {
    std::ignore = folder.write("it's.toml", "plugin_paths = '" TY_TEST_PLUGINS "/" + plugin +
                                                "'\ndisable = ['cuda', 'vulkan']\n" + settings);
    return run("check " + plugin + " --config \"it's.toml\" " + more);
  }

  int check_with(const std::string& fault, const std::string& more = "") {
    return check("faulty", more, "backend.faulty.fault = '" + fault + "'");
  }

  /// Runs the first command that the last check printed.
  int repeat() {
    const std::string program = "tensoryard check";
    const std::size_t start = out.find(program) + program.size();
    return run("check" + out.substr(start, out.find('\n', start) - start));
  }

  /// `part` fails for this reason, and so does the command that is printed.
  void expect_caught(const std::string& fault, const std::string& part, const std::string& reason) {
    EXPECT_EQ(check_with(fault, "--case " + part), 1);
    EXPECT_THAT(out, ContainsRegex("--device faulty:0 --case '?" + part + "[^\n]*\n  " + reason));
    EXPECT_EQ(repeat(), 1);
    EXPECT_THAT(out, HasSubstr("faulty:0: 0 passed, 1 failed"));
  }
};

TEST_F(Conformance, PassesASoundDeviceWithoutItsRowForOtherHardware) {
  EXPECT_EQ(check_with("none"), 0) << out;
  EXPECT_THAT(out, HasSubstr("0 failed, 0 skipped; 5 of 5 rows reached; 1 for other hardware"));
}

TEST_F(Conformance, ARowThatNoCaseReachesFailsUnlessThatIsAllowed) {
  EXPECT_EQ(check_with("unreached", "--rounds 0"), 1);
  EXPECT_THAT(out,
              AllOf(HasSubstr("not reached on faulty:0: faulty/loops: linear(f32, packed f32)"),
                    HasSubstr("0 failed, 0 skipped; 5 of 6 rows reached")));
  EXPECT_THAT(err, HasSubstr("--allow-unreached"));
  EXPECT_EQ(check_with("unreached", "--rounds 0 --allow-unreached"), 0) << err;
}

TEST_F(Conformance, SkipsWhatFallsBackUnlessAskedToRunIt) {
  const std::string call = "check --device toy --case 'tanh f32[2]'";
  const std::string with_toy = "TENSORYARD_PLUGIN_PATH='" TY_TEST_PLUGINS "/toy'";
  EXPECT_EQ(run(call, with_toy), 1);
  EXPECT_THAT(out, HasSubstr("0 passed, 0 failed, 1 skipped"));
  EXPECT_EQ(run(call + " --fallback", with_toy), 0);
  EXPECT_THAT(out, HasSubstr("1 passed, 0 failed, 0 skipped"));
}

TEST_F(Conformance, CatchesIgnoredStrides) { expect_caught("strides", "add", "element"); }

TEST_F(Conformance, CatchesAnUnwrittenTail) {
  expect_caught("tail", "add", "element [0-9]+ is -?nan");
}

TEST_F(Conformance, CatchesAWritePastTheEnd) {
  expect_caught("overrun", "add", "it wrote outside its result");
}

TEST_F(Conformance, CatchesAWritePastTheScratch) {
  expect_caught("scratch_overrun", "sort", "it wrote outside its scratch[^\n]*, u8");
}

TEST_F(Conformance, CatchesAReadOfScratchThatWasNotWritten) {
  expect_caught("scratch_read", "sort", "in the second result");
}

TEST_F(Conformance, CatchesAWritePastTheSecondResult) {
  expect_caught("second_overrun", "sort", "it wrote outside [^\n]* a result, i64");
}

TEST_F(Conformance, CatchesAnUnwrittenElementOfTheSecondResult) {
  expect_caught("second_unwritten", "sort", "in the second result, element [0-9]+ is -1, not 0");
}

TEST_F(Conformance, CatchesSumsInF16) {
  expect_caught("half_sums", "sum", "the relative L2 error");
}

TEST_F(Conformance, CatchesACounterSignalledEarly) {
  expect_caught("early_counter", "streams", "one stream read a tensor before");
}

TEST_F(Conformance, CatchesACopyThatDropsItsLastBytes) {
  expect_caught("short_copy", "memory", "900001 bytes");
}

TEST_F(Conformance, CatchesAPackingThatLosesAValue) {
  expect_caught("packing", "packing", "once f32.1,1. is packed and unpacked");
}

TEST_F(Conformance, CatchesAFaultInARowThatAnotherHides) {
  expect_caught("shadowed", "add", "element 0");
  EXPECT_THAT(out, HasSubstr("kernel=faulty/loops#2'"));
}

TEST_F(Conformance, CatchesAFaultInARowThatTakesOnlyOtherSizes) {
  expect_caught("tiled", "add", "element 0");
  EXPECT_THAT(out, HasSubstr("kernel=faulty/loops/tiles'"));
}

TEST_F(Conformance, ACrashIsAFailedCaseAndTheOtherPartsGoOn) {
  EXPECT_EQ(check_with("crash", "--rounds 0 --json"), 1);
  const auto report = nlohmann::json::parse(out)["faulty:0"];
  const std::vector<std::string> failures = report["failures"];
  const auto crash_in = [](const std::string& part) {
    return ContainsRegex("--case '?" + part + "[^\n]*\n  it crashed");
  };
  EXPECT_THAT(failures, ElementsAre(crash_in("add "), crash_in("streams"), crash_in("replay")));
  EXPECT_EQ(report["rows_reached"], 2);
}

TEST_F(Conformance, AHangIsAFailedCase) {
  // On a busy machine a sound case may be taken for a hang too, so this asks only for the one.
  EXPECT_EQ(check_with("hang", "--rounds 0 --timeout 1"), 1);
  EXPECT_THAT(out, HasSubstr("\n  it hung: no answer in 1 s"));
}

TEST_F(Conformance, ABadExitIsAFailure) {
  EXPECT_EQ(check_with("exit", "--rounds 0"), 1);
  EXPECT_THAT(out, HasSubstr("it ended the process, with status 3, on its way out"));
}

TEST_F(Conformance, FailsIfNoKernelWasReached) {
  EXPECT_EQ(check_with("no_rows", "--rounds 0"), 1);
  EXPECT_THAT(err, HasSubstr("nothing was checked"));
  EXPECT_EQ(check("tiny", "--case 'tanh f32[2]'"), 1);
  EXPECT_THAT(err, HasSubstr("nothing was checked"));
}

TEST_F(Conformance, SaysWhyAPluginCannotBeChecked) {
  EXPECT_EQ(check("frozen", "", "backend.frozen.defect = 'no_case'"), 1);
  EXPECT_THAT(err, HasSubstr("'frozen' was refused: its op 'frozen_scaled' must have a case"));
  EXPECT_EQ(run("check cpi"), 1);
  EXPECT_THAT(err, HasSubstr("did you mean 'cpu'?"));
}

TEST_F(Conformance, APluginBuiltAgainstTheFrozenHeaderPasses) {
  EXPECT_EQ(check("frozen", "--rounds 1"), 0) << out << err;
  EXPECT_THAT(out, AllOf(HasSubstr("3 of 3 rows reached"), HasSubstr("frozen:0: 4 passed"),
                         Not(HasSubstr("not reached"))));
}

}  // namespace
}  // namespace tensoryard::test
