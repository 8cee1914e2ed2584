#include "test/client/workloads/reading.h"

namespace warptune::workloads {
namespace {

std::string small_model(const std::string& more = "") {
  return R"({"model_type": "llama", "hidden_size": 64, "num_attention_heads": 8, "num_key_value_heads": 2,
             "head_dim": 16, "intermediate_size": 96, "num_hidden_layers": 3, "vocab_size": 1001,
             "torch_dtype": "bfloat16")" +
         (more.empty() ? "" : ",\n" + more) + "}";
}

/// Of linear layers in bf16.
Lines layers(Lines sizes) {
  for (std::string& line : sizes)
    line = line.starts_with("moe") ? line + " dtype=bf16 fused=1" : "gemm dtype=bf16 b=col " + line;
  return canonical(sizes);
}

const ReadOptions kFiveTokens = {"5", {}, ""};

TEST(ModelConfig, ListsEachLayerWithItsCallsInAForwardPass) {
  EXPECT_EQ(lines_of(small_model(), kFiveTokens),
            layers({"m=5 n=192 k=64 count=6", "m=5 n=64 k=128 count=3", "m=5 n=64 k=96 count=3",
                    "m=5 n=1001 k=64 count=1"}));  // qkv and up have the same sizes.
  EXPECT_EQ(lines_of(small_model(), {"1..8:*2,8", {}, ""}).size(), 16U);
}

TEST(ModelConfig, TensorParallelismSplitsHeadsAndWidths) {
  EXPECT_EQ(lines_of(small_model(R"("attention_bias": true)"), {"5", 4, ""}),
            layers({"m=5 n=64 k=64 epilogue=acc+bias[j] count=3", "m=5 n=64 k=32 count=3", "m=5 n=48 k=64 count=3",
                    "m=5 n=64 k=24 count=3", "m=5 n=251 k=64 count=1"}));
  expect_refused(small_model(), "--tp 3 does not divide the number of heads", {"5", 3, ""});
  expect_refused(small_model(), "--tp 0", {"5", 0, ""});
}

TEST(ModelConfig, ExpertsAndLatentAttention) {
  const std::string model = small_model(
      R"("model_type": "deepseek_v3", "n_routed_experts": 4, "num_experts_per_tok": 2, "n_shared_experts": 2,
      "moe_intermediate_size": 10, "first_k_dense_replace": 1, "kv_lora_rank": 12, "q_lora_rank": 14,
      "qk_nope_head_dim": 6, "qk_rope_head_dim": 4, "v_head_dim": 7)");
  EXPECT_EQ(lines_of(model, kFiveTokens),
            layers({"m=5 n=14 k=64 count=3", "m=5 n=80 k=14 count=3", "m=5 n=16 k=64 count=3", "m=5 n=104 k=12 count=3",
                    "m=5 n=64 k=56 count=3", "m=5 n=192 k=64 count=1", "m=5 n=64 k=96 count=1", "m=5 n=4 k=64 count=2",
                    "moe tokens=5 experts=4 top=2 hidden=64 inner=10 count=2", "m=5 n=40 k=64 count=2",
                    "m=5 n=64 k=20 count=2", "m=5 n=1001 k=64 count=1"}));
}

TEST(ModelConfig, WhatIsLeftOutIsTheArchitectures) {
  EXPECT_EQ(lines_of(R"({"model_type": "mixtral", "dtype": "bfloat16"})", {"4", {}, ""}),
            layers({"m=4 n=6144 k=4096 count=32", "m=4 n=4096 k=4096 count=32", "m=4 n=8 k=4096 count=32",
                    "moe tokens=4 experts=8 top=2 hidden=4096 inner=14336 count=32", "m=4 n=32000 k=4096 count=1"}));
}

TEST(ModelConfig, ExpertsAreAMixtureOrElseItsProducts) {
  const std::string fp8 = R"("quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]})";
  const std::pair<std::string, std::string> cases[] = {
      {fp8, "moe tokens=1 experts=8 top=2 hidden=4096 inner=14336 packed=e4m3 group=16x128 scales=f32 dtype=bf16"},
      {R"("hidden_act": "relu2")", "grouped m=2 n=28672 k=4096 experts=8 dtype=bf16 b=col"},
      {R"("dtype": "float32")", "gemm batch=2 m=1 n=28672 k=4096 dtype=f32 b=col"}};
  for (const auto& [fields, line] : cases) {
    EXPECT_THAT(lines_of(R"({"model_type": "mixtral", "torch_dtype": "bfloat16", )" + fields + "}", {"1", {}, ""}),
                testing::IsSupersetOf(canonical({line + " count=32"})));
  }
}

TEST(ModelConfig, QuantizationGoesByOtherNamesToo) {
  for (const char* words :
       {R"("quantization": {"bits": 4})", R"("compression_config": {"quant_method": "compressed-tensors"})"})
    EXPECT_EQ(lines_of(small_model(words), kFiveTokens), layers({"m=5 n=1001 k=64 count=1"}));
}

TEST(ModelConfig, Gpt2StoresItsBlocksByRows) {
  const std::string model = R"({"model_type": "gpt2", "n_inner": null, "limit": Infinity})";
  EXPECT_THAT(
      lines_of(model, {"5", {}, "half"}),
      testing::IsSupersetOf(canonical({"gemm m=5 n=3072 k=768 dtype=f16 epilogue=gelu_tanh(acc+bias[j]) count=12",
                                       "gemm m=5 n=50257 k=768 dtype=f16 b=col count=1"})));
  EXPECT_THAT(remarks_of(model, kFiveTokens), testing::HasSubstr("n_embd is not given"));
}

TEST(ModelConfig, QuantizedLayersAreExpressedOrReported) {
  const auto quantized = [](const std::string& fields) {
    return small_model("\"quantization_config\": {" + fields + "}");
  };
  const std::string w8a8 = quantized(R"("quant_method": "compressed-tensors", "config_groups": {"g": {
      "weights": {"num_bits": 8, "type": "int", "strategy": "channel"},
      "input_activations": {"num_bits": 8, "type": "int", "strategy": "token"}}})");
  EXPECT_THAT(lines_of(w8a8, kFiveTokens),
              testing::IsSupersetOf(
                  canonical({"gemm m=5 n=64 k=96 dtype=i8 d.dtype=bf16 b=col epilogue=acc*row[i]*col[j] count=3",
                             "gemm m=5 n=1001 k=64 dtype=bf16 b=col count=1"})));

  const std::string narrow = quantized(R"("quant_method": "gptq", "bits": 3)");
  expect_skipped(narrow, 4, "the down layer is quantized by gptq to 3 bits", kFiveTokens);
  EXPECT_EQ(lines_of(narrow, kFiveTokens), layers({"m=5 n=1001 k=64 count=1"}));
  EXPECT_EQ(lines_of(narrow, {"5", {}, "bf16"}), lines_of(small_model(), kFiveTokens));
  expect_skipped(quantized(R"("quant_method": "awq", "group_size": 8)"), 4, "groups of 8 inputs", kFiveTokens);
  expect_refused(quantized(R"("quant_method": "fp8", "weight_block_size": 128)"), "two sizes", kFiveTokens);
}

TEST(ModelConfig, QuantizedWeightsArePacked) {
  const auto compressed = [](const std::string& weights) {
    return R"("quant_method": "compressed-tensors", "config_groups": {"g": {"weights": {)" + weights + "}}}";
  };
  const std::pair<std::string, std::string> cases[] = {
      {R"("quant_method": "gptq", "bits": 4, "group_size": 32)", "packed=u4 group=32 scales=f16"},
      {R"("quant_method": "gptq", "bits": 8, "group_size": -1, "sym": false)", "packed=u8 scales=f16 zeros=1"},
      {R"("quant_method": "awq", "bits": 4, "group_size": 192)", "packed=u4 group=64 scales=f16 zeros=1"},
      {R"("quant_method": "fp8", "weight_block_size": [128, 128])", "packed=e4m3 group=16x128 scales=f32"},
      {R"("quant_algo": "NVFP4")", "packed=e2m1 group=16 scales=e4m3 epilogue=acc*b_scale[] b_scale.dtype=f32"},
      {compressed(R"("num_bits": 4, "strategy": "group", "group_size": 64, "symmetric": false)"),
       "packed=u4 group=64 zeros=1"},
      {compressed(R"("num_bits": 8, "type": "float", "strategy": "channel")"), "packed=e4m3"},
      {compressed(R"("num_bits": 4, "type": "float", "group_size": 32)"), "packed=e2m1 group=32 scales=e8m0"}};
  for (const auto& [fields, keys] : cases) {
    EXPECT_THAT(lines_of(small_model("\"quantization_config\": {" + fields + "}"), kFiveTokens),
                testing::IsSupersetOf(canonical({"gemm m=5 n=64 k=96 dtype=bf16 count=3 " + keys})));
  }
}

TEST(ModelConfig, AQuantizedModelThatStatesNoTypeIsInBf16) {
  std::string model = small_model(R"("quantization_config": {"quant_method": "gptq", "bits": 4, "group_size": 32})");
  model.replace(model.find("torch_dtype"), 5, "other");
  EXPECT_THAT(
      lines_of(model, kFiveTokens),
      testing::IsSupersetOf(canonical({"gemm m=5 n=64 k=96 dtype=bf16 count=3 packed=u4 group=32 scales=f16"})));
}

TEST(ModelConfig, ExemptModulesKeepTheirType) {
  const auto exempting = [](const std::string& modules) {
    return small_model(R"("quantization_config": {"quant_algo": "FP8", "ignore": [)" + modules + "]}");
  };
  const std::string scaled = "dtype=e4m3 d.dtype=bf16 b=col epilogue=acc*a_scale[]*b_scale[]";
  for (const char* modules : {R"("model.layers.1.mlp.down_proj")", R"("re:.*1.mlp.down")", R"("*.1.mlp.down*")"}) {
    EXPECT_THAT(lines_of(exempting(modules), kFiveTokens),
                testing::IsSupersetOf(canonical(
                    {"gemm m=5 n=64 k=96 dtype=bf16 b=col count=1", "gemm m=5 n=64 k=96 count=2 " + scaled})));
  }
  EXPECT_EQ(lines_of(exempting(R"("mlp.gate")"), kFiveTokens), lines_of(exempting(""), kFiveTokens));
  EXPECT_THAT(remarks_of(exempting(R"("mlp.gate")"), kFiveTokens), testing::HasSubstr("such as mlp.gate"));
  expect_skipped(exempting(R"("k_proj")"), 4, "only some parts of a qkv layer", kFiveTokens);
}

TEST(ModelConfig, OnlyAModelThatGeneratesHasAHead) {
  EXPECT_EQ(lines_of(small_model(R"("architectures": ["LlamaForCausalLM"])"), kFiveTokens).size(), 4U);
  EXPECT_EQ(lines_of(small_model(R"("architectures": ["LlamaModel"])"), kFiveTokens).size(), 3U);
}

TEST(ModelConfig, SaysWhatItDoesNotKnow) {
  expect_refused(replaced(small_model(), "llama", "alpaca"), "'alpaca' can only be read with transformers",
                 kFiveTokens);
  expect_refused(small_model(R"("model_type": "bert", "add_cross_attention": true)"), "transformers", kFiveTokens);
  expect_refused(small_model(), "is ambiguous", {"1,500", {}, ""});
  expect_refused(small_model(), "--tokens 1,16,512");
  expect_refused(small_model(), "--tokens 0", {"0", {}, ""});
  expect_refused(replaced(small_model(), "64", "6.4"), "hidden_size is 6.4", kFiveTokens);
  expect_refused(small_model().substr(0, 40), "not valid JSON", kFiveTokens);
  expect_refused("{\"a\": " + std::string(100000, '['), "nested too deeply", kFiveTokens);
  expect_refused(R"({"name": "x"})", "no transformer's config.json", kFiveTokens);
}

}  // namespace
}  // namespace warptune::workloads
