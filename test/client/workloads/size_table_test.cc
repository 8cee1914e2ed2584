#include "test/client/workloads/reading.h"

namespace warptune::workloads {
namespace {

TEST(SizeTable, IsTheSameHoweverItIsSaved) {
  for (const char* bytes : {
           "m,n,k\n16,4096,32000\n",
           "\xEF\xBB\xBFLayers, as of \"May\n\n,K,M (tokens),N\r\n,,,\r\n,\"32,000\",16,\"4,096\",\r\n",
           "sep=;\rM;N;K\r16;4.096;32.000\r",
           "m\tn\tk\n16.0\t4\u202F096\t32'000\n",
           "m;n;k\n16,00;4.096,00;3,2000E+04\n",
           "m,n,k\n16.000,4096.000,32000.000\n",
           "| m | n | k |\n|--:|--:|--:|\n| 16 | 4096 | 32000 |\n",
           "  m     n      k\n 16  4096  32000\n",
           "# Sizes\n# m n k\n16 4096 32000\n",
           "ｍ，ｎ，ｋ\n１６，4096，32000\n",
           "m,n,k,batch,notes\n16,4096,32000,1,\"two\nlines\"\n# 1,1,1\nm,k,n\n16,32000,4096\n",
       }) {
    EXPECT_EQ(lines_of(bytes), Lines{"gemm m=16 n=4096 k=32000 dtype=f16"}) << bytes;
    EXPECT_TRUE(read_workload(bytes, "f", {}).complete) << bytes;
  }
}

TEST(SizeTable, TakesLabelsAndKeysFromItsColumns) {
  const std::string table =
      "Layer,B,M,N,K,Data Type,a,epilogue,Calls,time\n"
      "up,4,8,16,32,BF16,col,\"max(acc, 0)\",2,0.5\n"
      "again,4,8,16,32,bfloat16,col,\"max(acc,0)\",\"1,000\",0.5\n"
      "down,1,8,16,32,tf32\n";
  EXPECT_EQ(lines_of(table), canonical({"gemm batch=4 m=8 n=16 k=32 dtype=bf16 a=col epilogue=max(acc,0) count=1002",
                                        "gemm m=8 n=16 k=32 dtype=f32 math=tf32"}));
  EXPECT_EQ(read_workload(table, "f", {}).problems[0].name(), "up");
  EXPECT_EQ(remarks_of(table), "f: note: columns not used: time\n");
}

TEST(SizeTable, SaysWhichTypeItAssumes) {
  EXPECT_THAT(remarks_of("m,n,k\n1,2,3"), testing::HasSubstr("f16 is assumed"));
  EXPECT_EQ(lines_of("m,n,k,dtype\n1,2,3\n1,2,3,f64", {"", {}, "bf16"}),
            (Lines{"gemm m=1 n=2 k=3 dtype=bf16", "gemm m=1 n=2 k=3 dtype=f64"}));
}

TEST(SizeTable, WithTransposesIsColumnMajor) {
  EXPECT_EQ(lines_of("m,n,k,a_t,b_t\n2,3,5,0,0\n2,3,5,1,0\n2,3,5,FALSE,TRUE\n2,3,5,T,T\n"),
            (Lines{"gemm m=3 n=2 k=5 dtype=f16", "gemm m=3 n=2 k=5 dtype=f16 b=col", "gemm m=3 n=2 k=5 dtype=f16 a=col",
                   "gemm m=3 n=2 k=5 dtype=f16 a=col b=col"}));
  EXPECT_EQ(lines_of("m,n,k,layout,lda,ldb,ldc\n2,3,5,TN,6,7,8\n"),
            canonical({"gemm m=3 n=2 k=5 dtype=f16 a.strides=7x1 b.strides=1x6 d.strides=8x1"}));
}

TEST(SizeTable, OfConvolutions) {
  const std::string conv = "conv n=4 c=3 k=8 size=20x30 filter=3x5 pad=1x2 stride=1x2 dtype=f16";
  const std::string header = "set,w,h,c,n,k,filter_w,filter_h,pad_w,pad_h,stride_w,stride_h\n";
  EXPECT_EQ(lines_of(header + "training,30,20,3,4,8,5,3,2,1,2,1"),
            canonical({conv, conv + " pass=dgrad", conv + " pass=wgrad"}));
  EXPECT_EQ(lines_of(header + "inference_server,30,20,3,4,8,5,3,2,1,2,1"), canonical({conv}));
  EXPECT_EQ(lines_of("n,c,k,size,filter,pad,stride,pass\n4,3,8,20x30,3x5,1x2,1x2,wgrad"),
            canonical({conv + " pass=wgrad"}));
  expect_skipped("n,c,k,h,w,r,s,pad_h\n1,1,1,8,8,3,3,1", 2, "no pad_w");
}

TEST(SizeTable, GuessesAtNoListAndNoStride) {
  EXPECT_EQ(lines_of("m,n,k\n\"1,16,128\",8,8\n1,2,3\n"), canonical({"gemm m=1 n=2 k=3 dtype=f16"}));
  expect_skipped("N,C,K,size,filter,S,P\n1,3,64,224x224,7x7,2,3\n", 2, "both give the filter's width");
}

TEST(SizeTable, ReportsEachRowThatItCannotUse) {
  expect_skipped("m;n;k\n\n1;2\n", 3, "no k");
  expect_skipped("m,n,k,notes\n1,2,3,\"a\r\nb\"\n1,n/a,3\n", 4, "n is 'n/a'");
  expect_skipped("m;n;k\n16.000;2;3\n", 2, "could be 16 or 16000");
  expect_skipped("m,n,k,notes\n1,2,3,\"a\n4,5,6\n", 2, "a quote is not closed");
  expect_skipped("m,n,k\n1.5,2,3\n", 2, "not a whole number");
  expect_skipped("m,n,k\n-1,2,3\n", 2, "negative");
  expect_skipped("m,n,k\n4.10E+03,2,3\n", 2, "rounded");
  expect_skipped("m,n,k\n14,336,2,3\n", 2, "4 cells");
  expect_skipped("m,n,k,notes\n4,096,2,3\n", 2, "seems to be one number");
  expect_skipped("name,m,n,k\nx,1,2,3\nTotal,1,2,3\n", 3, "sums up");
  expect_skipped("m,n,k,M\n1,2,3,4\n", 2, "two columns");
  expect_skipped("m,n,k,dtype\n1,2,3,int4\n", 2, "int4");
  EXPECT_EQ(remarks_of("m,n,k,dtype\nx,1,1,f16\n1,1,1,f16\nx,1,1,f16\n"),
            "f:2: skipped: m is 'x', which is not a whole number; write digits only (also line 4)\n");
}

TEST(AnyFile, ThatCannotBeReadIsRefusedWithTheCause) {
  expect_refused("rows,columns\n1,2\n", "needs a header");
  expect_refused("name,m,n,k\nentr\xE9,1,2,3\n", "f: line 2 is not UTF-8");
  expect_refused("m,n,k\n", "no row under it");
  expect_refused("PK\x03\x04...", "save the sheet as CSV");
  expect_refused("m,n,k\n1,2,3\n", "--tokens and --tp are for", {"16", {}, ""});
  expect_refused("gemm m=1 n=2 k=3 dtype=f16", "--dtype is for", {"", {}, "f32"});
  expect_refused("# m n k\ngem m=1 n=2 k=3 dtype=f16", "f:2: unknown operation");
  EXPECT_EQ(lines_of("# MIOpenDriver conv -n 1\n# m,n,k\ngemm m=1 n=2 k=3 dtype=f16"),
            Lines{"gemm m=1 n=2 k=3 dtype=f16"});
}

TEST(SizeTable, ACellThatMayBeAListIsNotTakenForOneNumber) {
  expect_skipped("m,n,k\n\"64,128\",8,8\n", 2, "one number or a list");
  expect_skipped("m;n;k\n128,256,512;8;8\n", 2, "one number or a list");
  EXPECT_EQ(lines_of("m,n,k\n1,\"128,256\",\"4,096\"\n"), canonical({"gemm m=1 n=128256 k=4096 dtype=f16"}));
}

TEST(SizeTable, OneProblemPastTheLimitRefusesTheFile) {
  std::string table = "m,n,k\n";
  for (int m = 0; m <= 1 << 18; ++m) table += std::to_string(m) + ",8,8\n";
  EXPECT_THAT([&] { read_workload(table, "f", {}); },
              test::throws_error(Code::kInvalidArgument, "f: there are more than 262144 problems"));
}

}  // namespace
}  // namespace warptune::workloads
