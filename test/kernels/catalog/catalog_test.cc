#include "kernels/catalog/catalog.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include "core/problem/problem.h"
#include "core/problem/problem_file.h"
#include "kernels/catalog/own_families.h"
#include "test/built_in_device.h"
#include "test/library_candidate.h"
#include "test/random_problems.h"
#include "test/throws_error.h"

namespace warptune::kernels {
namespace {

using test::built_in;
using test::throws_error;

class Catalog : public testing::Test {
 protected:
  Plan plan_of(const v1::Candidate& candidate) { return make_plan(problem, device, candidate); }

  std::set<std::string> cubins_of(const v1::Candidate& candidate) {
    const Plan plan = plan_of(candidate);
    std::set<std::string> keys;
    for (const v1::Step& step : plan.launch.steps()) keys.insert(step.kernel().cubin());
    return keys;
  }

  auto completing(const char* family, const char* config) {
    return [=, this] { complete(problem, device, family, config); };
  }

  v1::Problem problem = parse_problem("gemm m=512 n=6144 k=4096 dtype=bf16 b=col");
  v1::Device device = built_in("h100");
};

TEST_F(Catalog, ListsEachCandidateOnceAndTheBestPredictedFirst) {
  const std::vector<v1::Candidate> all = candidates(problem, device);
  std::set<std::pair<std::string, std::string>> different;
  for (const v1::Candidate& candidate : all) different.emplace(candidate.family(), candidate.config());
  EXPECT_EQ(different.size(), all.size());
  EXPECT_TRUE(std::ranges::is_sorted(all, {}, &v1::Candidate::predicted_us));
  EXPECT_EQ(all.front().family(), "hopper_gemm");
  // An H100 does at most 1100 TFLOP/s, and a fair kernel a third of that.
  EXPECT_GT(all.front().predicted_us(), flops_of(problem) / 1100e6);
  EXPECT_LT(all.front().predicted_us(), 3 * flops_of(problem) / 1100e6);
}

TEST_F(Catalog, OffersHopperKernelsOnHopperOnly) {
  device = built_in("a100");
  EXPECT_THAT(candidates(problem, device), testing::Each(testing::Property(&v1::Candidate::family, "portable_gemm")));
  EXPECT_THAT(completing("hopper_gemm", ""), throws_error(Code::kInvalidArgument, "it needs a Hopper GPU"));
  EXPECT_EQ(complete(problem, device, "", "").family(), "portable_gemm");
}

TEST_F(Catalog, SaysWhyEachFamilyRefusesAnOldGpu) {
  device.set_architecture(75);
  for (const char* reason : {"Hopper", "sm_80"}) {
    EXPECT_THAT([&] { candidates(problem, device); }, throws_error(Code::kFailedPrecondition, reason));
  }
}

TEST_F(Catalog, CompletesAConfigurationWithTheBestPredictedRest) {
  const std::vector<v1::Candidate> all = candidates(problem, device);
  const v1::Candidate best = *std::ranges::find_if(all, [](const v1::Candidate& each) {
    return each.family() == "hopper_gemm" && parse_config(each.config()).at("tile_m") == 64;
  });
  EXPECT_EQ(complete(problem, device, "", "tile_m=64").config(), best.config());
  EXPECT_EQ(complete(problem, device, "", "tile_m=64,family=portable_gemm,stages=3").family(), "portable_gemm");
  for (const v1::Candidate& whole : {all.front(), all.back()}) {
    EXPECT_EQ(complete(problem, device, whole.family(), whole.config()).DebugString(), whole.DebugString());
  }
}

TEST_F(Catalog, CompletesWhatIsLegalButNotWorthASearch) {
  problem = parse_problem("gemm m=8 n=8 k=64 dtype=bf16 b=col");
  EXPECT_EQ(parse_config(complete(problem, device, "hopper_gemm", "tile_n=256").config()).at("tile_n"), 256);
}

TEST_F(Catalog, NamesWhatIsWrongWithAConfiguration) {
  EXPECT_THAT(completing("", "colour=1"), throws_error(Code::kInvalidArgument, "unknown parameter 'colour'"));
  EXPECT_THAT(completing("", "tile_m=100"), throws_error(Code::kInvalidArgument, "tile_m=100 is not offered"));
  EXPECT_THAT(completing("", "family=abacus"), throws_error(Code::kInvalidArgument, "'abacus'; use hopper_gemm"));
  EXPECT_THAT(completing("hopper_gemm", "tile_m=256,tile_n=256"), throws_error(Code::kInvalidArgument, "registers"));
  EXPECT_THAT(completing("hopper_gemm", "tile_m=128,tile_n=256,stages=8"),
              throws_error(Code::kInvalidArgument, "shared memory"));
}

TEST_F(Catalog, DiverseCandidatesStartWithTheBestAndRespectBothCounts) {
  const std::vector<v1::Candidate> chosen = diverse_candidates(problem, device, 5, 2);
  EXPECT_EQ(chosen.front().predicted_us(), candidates(problem, device).front().predicted_us());
  std::map<std::set<std::string>, int> variants;
  for (const v1::Candidate& candidate : chosen) ++variants[cubins_of(candidate)];
  EXPECT_EQ(variants.size(), 5);
  EXPECT_THAT(variants, testing::Each(testing::Pair(testing::_, testing::Le(2))));
  EXPECT_GT(chosen.size(), 5);
}

TEST_F(Catalog, NeighboursAreOtherLaunchesOfTheSameCubin) {
  for (const OwnFamily& family : own_families()) {
    if (family.space.parameters().size() == family.space.compiled().size()) continue;
    const std::string groups = family.name == "direct_conv" ? "1024" : "1";
    const bool is_conv = family.form == Form::kConv || family.form == Form::kConvChain;
    std::string line = is_conv ? "conv n=64 c=1024 k=1024 size=28x28 filter=3 dtype=f16 groups=" + groups
                               : "gemm m=4096 n=4096 k=4096 dtype=bf16";
    if (is_pair(family.form)) line += is_chain(family.form) ? " hidden=128" : " epilogue=acc*acc2";
    if (family.form == Form::kJoined) line += " parts=2048x1024x1024";
    if (family.form == Form::kPacked || family.form == Form::kPackedGated) line += " packed=u4";
    if (family.name == "hopper_scaled") line.replace(line.find("u4"), 2, "e4m3 activations=e4m3");
    if (family.form == Form::kGrouped) line = "grouped m=4096 n=4096 k=4096 experts=8 dtype=bf16 b=col";
    if (family.form == Form::kGroupedAlongK) line = "grouped m=4096 n=4096 k=8192 experts=8 along=k dtype=bf16 a=col";
    if (family.form == Form::kElementwise) line = "elementwise shape=4096x4096 dtype=f16 expr=x+y[j,i]";
    if (family.form == Form::kContract) line = "contract spec=cik,cjk->ijc extents=c:32,i:2048,j:512,k:512 dtype=bf16";
    if (family.name == "hopper_gemm_tf32") line = "gemm m=4096 n=4096 k=4096 dtype=f32 math=tf32";
    if (family.name == "hopper_image") line = "conv n=64 c=3 k=64 size=224x224 filter=3 dtype=f16";
    if (family.name == "hopper_grouped") line = "conv n=64 c=256 k=256 groups=32 size=56x56 filter=3 dtype=f16";
    if (family.name == "hopper_depthwise") line = "conv n=64 c=96 k=96 groups=96 size=56x56 filter=3 dtype=f16";
    if (family.name.ends_with("_any")) line += is_conv ? " layout=nchw" : " a.offset=1";
    if (family.name == "hopper_conv_staged")
      line = "conv pass=dgrad n=64 c=256 k=256 size=28x28 filter=3 stride=2 dtype=f16 layout=nchw";
    if (family.name == "planes_conv")
      line = "conv pass=wgrad n=64 c=96 k=96 groups=96 size=56x56 filter=3 dtype=f16 layout=nchw";
    if (is_conv && family.name.find("_gemm") != std::string::npos)
      line = "conv n=64 c=1024 k=512 size=28x28 filter=1 dtype=f32 math=tf32";
    if (is_conv && (family.name == "hopper_gemm_tf32" || family.name == "hopper_contract"))
      line = "conv n=64 c=1024 k=512 size=28x28 filter=1 dtype=f32 math=tf32 layout=nchw" +
             std::string(family.name == "hopper_contract" ? " pass=wgrad" : "");
    problem = parse_problem(line);
    const v1::Candidate start = complete(problem, device, family.name, "");
    const std::vector<v1::Candidate> near = neighbours(problem, device, start);
    EXPECT_FALSE(near.empty()) << family.name;
    for (const v1::Candidate& neighbour : near) {
      EXPECT_NE(neighbour.config(), start.config());
      EXPECT_EQ(cubins_of(neighbour), cubins_of(start)) << neighbour.config();
    }
  }
}

TEST_F(Catalog, TilesThatHangOverTheEdgeArePredictedToBeSlowUnlessTheirLoadsAreTrimmed) {
  // Untrimmed, each first configuration took 1.29 to 1.53 times as long as the second on an H200.
  for (const auto& [m, ragged, snug] : {std::tuple(33, "swap=1,tile_m=64,tile_n=32,tile_k=128,cluster_n=2",
                                                   "swap=1,tile_m=64,tile_n=40,tile_k=128,cluster_n=1"),
                                        std::tuple(102, "swap=1,tile_m=64,tile_n=64,tile_k=128,cluster_n=2",
                                                   "swap=1,tile_m=64,tile_n=56,tile_k=128,cluster_n=2"),
                                        std::tuple(209, "swap=0,tile_m=128,tile_n=64,tile_k=64,cluster_n=2",
                                                   "swap=1,tile_m=64,tile_n=112,tile_k=64,cluster_n=2")}) {
    const auto ratio = [&](const char* family, const std::string& line) {
      const v1::Problem layer = parse_problem(line + " dtype=bf16");
      const auto predicted = [&](const std::string& config) {
        return complete(layer, built_in("h200"), family, config + ",cluster_m=1,occupancy=1,split=1,stream=0")
            .predicted_us();
      };
      return predicted(ragged) / predicted(snug);
    };
    EXPECT_GT(ratio("hopper_contract", fmt::format("contract spec=ik,jk->ij extents=i:{},j:4096,k:4096", m)),
              1.1 * ratio("hopper_gemm", fmt::format("gemm m={} n=4096 k=4096 b=col", m)))
        << m;
  }
}

TEST_F(Catalog, OneCubinServesManyShapes) {
  const v1::Candidate candidate = candidates(problem, device).front();
  const std::set<std::string> cubins = cubins_of(candidate);
  const std::string digest = digest_of(plan_of(candidate).launch);
  EXPECT_EQ(digest_of(plan_of(candidate).launch), digest);

  problem = parse_problem("gemm m=510 n=6144 k=8192 dtype=bf16 b=col");
  EXPECT_EQ(cubins_of(candidate), cubins);
  EXPECT_NE(digest_of(plan_of(candidate).launch), digest);
}

TEST_F(Catalog, APlanHasTheProblemsSignature) {
  problem = parse_problem("gemm m=96 n=304 k=128 dtype=f16 epilogue='alpha * acc + beta * c' inplace=c");
  const v1::Launch launch = plan_of(candidates(problem, device).front()).launch;
  std::vector<std::string> names;
  for (const v1::Tensor& tensor : launch.tensors()) names.push_back(tensor.name());
  EXPECT_THAT(names, testing::ElementsAre("a", "b", "d", "c"));
  EXPECT_THAT(launch.scalars(), testing::ElementsAre("alpha", "beta"));
  EXPECT_EQ(launch.output(), "d");
  EXPECT_EQ(launch.inplace(), "c");
}

TEST_F(Catalog, AnEmptyOutputHasNoStepsButAnEmptySumHas) {
  for (const auto& [sizes, steps] : {std::pair("m=0 n=64 k=64", 0), std::pair("m=64 n=0 k=64", 0),
                                     std::pair("batch=0 m=64 n=64 k=64", 0), std::pair("m=64 n=64 k=0", 1)}) {
    problem = parse_problem(std::string("gemm dtype=bf16 ") + sizes);
    const Plan plan = plan_of(candidates(problem, device).front());
    EXPECT_EQ(plan.launch.steps_size(), steps) << sizes;
    EXPECT_EQ(plan.sources.size(), steps) << sizes;
  }
}

TEST_F(Catalog, KeepsWithinTheProblemsWorkspace) {
  const auto most_scratch = [&](const std::string& line) {
    problem = parse_problem(line);
    int64_t most = 0;
    for (const v1::Candidate& candidate : diverse_candidates(problem, device, 30, 2)) {
      most = std::max(most, plan_of(candidate).launch.scratch_bytes());
    }
    return most;
  };
  // The first would be split along k, and the second would have an operand repacked.
  for (const std::string line : {"gemm m=16 n=256 k=65536 dtype=bf16 b=col", "gemm m=4096 n=4096 k=1001 dtype=f16"}) {
    EXPECT_GT(most_scratch(line), 100'000) << line;
    EXPECT_LE(most_scratch(line + " workspace=100000"), 100'000) << line;
    EXPECT_EQ(most_scratch(line + " workspace=0"), 0) << line;
  }
}

TEST_F(Catalog, ALibrarysPlanCarriesItsAlgorithmAndVersion) {
  const v1::Candidate candidate = test::library_candidate(18, 4096);
  const Plan plan = plan_of(candidate);
  ASSERT_EQ(plan.launch.steps_size(), 1);
  EXPECT_EQ(plan.launch.steps(0).library().version(), test::kLibraryVersion);
  EXPECT_EQ(plan.launch.steps(0).library().cublaslt().algorithm().at(8), 18);
  EXPECT_EQ(plan.launch.scratch_bytes(), 4096);
  EXPECT_TRUE(plan.sources.empty());
  EXPECT_EQ(revision_of(candidate), std::to_string(test::kLibraryVersion));

  EXPECT_THAT([&] { plan_of(test::library_candidate(18, problem.workspace_bytes() + 1)); },
              throws_error(Code::kInvalidArgument, "workspace"));
  problem = parse_problem(problem.text() + " epilogue='gelu(acc)'");
  EXPECT_THAT([&] { plan_of(candidate); }, throws_error(Code::kInvalidArgument, "epilogue"));
}

TEST_F(Catalog, APairIsOneLaunchWhereItFitsAndTwoElsewhere) {
  const std::string mlp = "gemm m=65536 k=256 n=256 dtype=bf16 b=col b2=col ";
  problem = parse_problem(mlp + "hidden=128");
  EXPECT_EQ(candidates(problem, device).front().family(), "hopper_gemm_chain");
  EXPECT_EQ(plan_of(candidates(problem, device).front()).launch.scratch_bytes(), 0);

  const v1::Candidate two = complete(problem, device, "", "family=hopper_gemm+portable_gemm,second.stages=2");
  EXPECT_EQ(parse_config(two.config()).at("second.stages"), 2);
  EXPECT_EQ(complete(problem, device, two.family(), two.config()).DebugString(), two.DebugString());
  EXPECT_EQ(plan_of(two).launch.steps_size(), 2);
  EXPECT_THAT(completing("hopper_gemm+hopper_gemm", "stages=2"), throws_error(Code::kInvalidArgument, "first.stages"));

  problem = parse_problem(mlp + "hidden=4096");  // The intermediate is four times the workspace.
  EXPECT_EQ(candidates(problem, device).front().family(), "hopper_gemm+hopper_gemm");
  EXPECT_EQ(plan_of(candidates(problem, device).front()).launch.steps_size(), 2 * 6);
  problem = parse_problem(mlp + "hidden=4096 workspace=0");
  EXPECT_THAT([&] { candidates(problem, device); }, throws_error(Code::kFailedPrecondition, "give workspace=1398104"));
  problem = parse_problem(mlp + "hidden=4096 workspace=1398104");
  EXPECT_FALSE(candidates(problem, device).empty());
  problem = parse_problem("conv n=1 c=8 hidden=512 k=8 size=2048x2048 filter=1 dtype=f16 workspace=64GiB");
  EXPECT_THAT([&] { candidates(problem, device); }, throws_error(Code::kFailedPrecondition, "its own problem"));
}

TEST_F(Catalog, GatheringNeedsNoWorkspace) {
  const std::string line = "conv n=4320 c=64 k=128 size=6x4x4 filter=3 gather=1000 scatter=100000 dtype=f16";
  problem = parse_problem(line);
  EXPECT_EQ(candidates(problem, device).front().family(), "hopper_conv");
  problem = parse_problem(line + " workspace=0");
  EXPECT_THAT(candidates(problem, device), testing::Each(testing::Property(&v1::Candidate::family, "portable_conv")));
  EXPECT_THAT(completing("hopper_conv", ""), throws_error(Code::kInvalidArgument, "copied images do not fit"));
}

TEST_F(Catalog, AContractionIsReadInPlaceUnlessACopyPaysAndFits) {
  const auto best_for = [&](const std::string& keys) {
    problem = parse_problem("contract dtype=bf16 " + keys);
    return candidates(problem, device).front();
  };
  EXPECT_EQ(plan_of(best_for("spec=bqhd,bkhd->bhqk extents=b:8,h:16,q:1024,k:1024,d:64")).launch.steps_size(), 1);
  const std::string batch_is_finest = "spec=cik,cjk->ijc extents=c:128,i:384,j:384,k:384";
  EXPECT_EQ(best_for(batch_is_finest).family(), "hopper_contract_transposed");
  EXPECT_EQ(best_for(batch_is_finest + " workspace=1MiB").family(), "hopper_contract");
  // No two of these five batches lie side by side in all three tensors.
  const std::string deep = "spec=efghiz,ihgfez->fhegi extents=e:2,f:3,g:2,h:3,i:2,z:64";
  EXPECT_THAT(best_for(deep).family(), testing::EndsWith("_transposed"));
  EXPECT_THAT([&] { best_for(deep + " workspace=0"); }, throws_error(Code::kFailedPrecondition, "four modes"));
}

TEST_F(Catalog, AnElementwiseProblemPast2To31GoesInParts) {
  problem = parse_problem("elementwise shape=2147484001 dtype=i8 expr=x+y");
  const Plan plan = plan_of(candidates(problem, device).front());
  ASSERT_EQ(plan.launch.steps_size(), 4);
  EXPECT_GT(plan.launch.steps(3).kernel().patches(0).address().byte_offset(), int64_t{3} << 29);
}

TEST_F(Catalog, ARowOf2To31ElementsIsNotLoadedAsOneRun) {
  const auto image_kernel_for = [&](const char* width) {
    return complete(parse_problem(fmt::format("conv n=1 c=8 k=8 size={} filter=3 dtype=f16", width)), device,
                    "hopper_image", "");
  };
  EXPECT_EQ(image_kernel_for("200000000").family(), "hopper_image");
  EXPECT_THAT([&] { image_kernel_for("300000000"); }, testing::ThrowsMessage<Error>(testing::HasSubstr("32 bits")));
}

TEST_F(Catalog, EachFamilyEstimatesItsRegisters) {
  for (const OwnFamily& family : own_families())
    EXPECT_NO_THROW(std::ignore = family.space.slot_of("registers")) << family.name;
}

TEST_F(Catalog, EachFamilyHasARevisionOfItsOwn) {
  std::set<std::string> revisions;
  std::set<std::string_view> names;
  for (const OwnFamily& family : own_families()) {
    v1::Candidate candidate;
    candidate.set_family(std::string(family.name));
    EXPECT_EQ(revision_of(candidate), family.revision) << "families of one name must have the same code";
    revisions.insert(family.revision);
    names.insert(family.name);
  }
  EXPECT_EQ(revisions.size(), names.size());
  EXPECT_FALSE(revisions.contains(""));
  EXPECT_EQ(revision_of(v1::Candidate()), "");
}

/// The last element that a map reaches must lie in its tensor, or in the scratch.
/// With along=k, its axes are a window's terms and its first term, and the kernel reads no window past a group's end.
void expect_inside(v1::TensorMap map, const v1::Launch& launch, const v1::Problem& problem) {
  if (problem.grouped().along_k() && map.extents_size() == 3 && map.byte_strides(0) == map.byte_strides(1))
    map.set_extents(1, 1);
  const int64_t element_bytes =
      std::map<uint32_t, int64_t>{{0, 1}, {1, 2}, {2, 4}, {4, 8}, {11, 4}}.at(map.element_type());
  const v1::Address& base = map.base();
  int64_t end = base.byte_offset() + static_cast<int64_t>(map.extents(0)) * element_bytes;
  for (int axis = 1; axis < map.extents_size(); ++axis)
    end += static_cast<int64_t>((map.extents(axis) - 1) * map.byte_strides(axis - 1));
  const v1::Tensor& tensor = launch.tensors(static_cast<int>(base.tensor()));
  EXPECT_LE(end, base.has_tensor() ? span_bytes(tensor) : launch.scratch_bytes());
  EXPECT_EQ((base.byte_offset() + (base.has_tensor() ? tensor.offset() * element_bytes : 0)) % 16, 0);
}

void expect_fits(const Plan& plan, const v1::Problem& problem, const v1::Device& device) {
  EXPECT_LE(plan.launch.scratch_bytes(), problem.workspace_bytes());
  ASSERT_EQ(plan.launch.steps_size(), plan.sources.size());
  ASSERT_FALSE(plan.sources.empty());
  for (int i = 0; i < plan.launch.steps_size(); ++i) {
    const v1::KernelStep& step = plan.launch.steps(i).kernel();
    EXPECT_EQ(step.cubin(), jit::key_of(plan.sources[i]));
    EXPECT_LE(step.shared_bytes(), device.shared_bytes_per_block());
    EXPECT_LE(step.block().x() * step.block().y() * step.block().z(), 1024);
    EXPECT_GT(step.grid().x(), 0);
    EXPECT_LE(step.arguments().size(), 4096);
    for (const v1::Patch& patch : step.patches()) {
      if (patch.has_tensor_map()) expect_inside(patch.tensor_map(), plan.launch, problem);
    }
    EXPECT_EQ(step.grid().x() % std::max(1U, step.cluster()), 0);
  }
}

TEST(Suites, EveryLineHasCandidatesThatFitTheDevice) {
  int lines = 0;
  for (const auto& suite : std::filesystem::directory_iterator("bench/suites")) {
    std::ostringstream text;
    text << std::ifstream(suite.path()).rdbuf();
    for (const v1::Problem& problem : parse_problem_file(text.str(), suite.path().string())) {
      ++lines;
      for (const v1::Device& device : {built_in("h100"), built_in("a100")}) {
        SCOPED_TRACE(problem.text() + " on " + device.name());
        const std::vector<v1::Candidate> chosen = diverse_candidates(problem, device, 8, 1);
        EXPECT_FALSE(chosen.empty());
        for (const v1::Candidate& each : chosen) expect_fits(make_plan(problem, device, each), problem, device);
      }
    }
  }
  EXPECT_GT(lines, 0);
}

TEST(RandomProblems, HaveCandidatesThatFitTheDevice) {
  test::Dice dice(3);
  const std::array kinds = {test::random_gemm,        test::random_conv,   test::random_special_conv,
                            test::random_sparse_conv, test::random_pair,   test::random_elementwise,
                            test::random_contraction, test::random_joined, test::random_packed,
                            test::random_grouped,     test::random_moe};
  for (int n = 0; n < 520; ++n) {
    const v1::Problem problem = kinds.at(n % kinds.size())(dice);
    const v1::Device device = built_in(n % 3 == 0 ? "a100" : "h100");
    SCOPED_TRACE(problem.text() + " on " + device.name());
    for (const auto& chosen : {diverse_candidates(problem, device, 4, 1), best_of_each_family(problem, device)}) {
      for (const v1::Candidate& each : chosen) expect_fits(make_plan(problem, device, each), problem, device);
    }
  }
}

TEST(Defaults, UnevenTilesAreDealtDynamically) {
  const auto deals = [](const std::string& line) {
    return parse_config(complete(parse_problem(line), built_in("h100"), "hopper_gemm", "").config()).at("dynamic");
  };
  const std::string scores = "gemm batch=32 m=2048 n=2048 dtype=bf16 b=col ";
  EXPECT_EQ(deals(scores + "k=1024"), 0);
  EXPECT_EQ(deals(scores + "k=1024 epilogue='where(j <= i, acc, 0)'"), 1);
  EXPECT_EQ(deals(scores + "k=64"), 1);
}

}  // namespace
}  // namespace warptune::kernels
