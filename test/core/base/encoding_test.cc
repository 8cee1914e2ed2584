#include "core/base/encoding.h"

#include <gmock/gmock.h>

#include "test/throws_error.h"

namespace warptune {
namespace {

using namespace std::string_literals;

TEST(Encoding, UnicodeIsDecodedWithOrWithoutAByteOrderMark) {
  for (const std::string& bytes : {"aé"s, "\uFEFFaé"s, "\xFF\xFE\x61\0\xE9\0"s, "\xFE\xFF\0a\0\xE9"s, "a\0\xE9\0"s})
    EXPECT_EQ(to_utf8(bytes), "aé");
  for (const char* empty : {"", "\uFEFF", "\xFF\xFE", "\xFE\xFF"}) EXPECT_EQ(to_utf8(empty), "");
}

TEST(Encoding, OtherBytesAreRefusedWithTheirLine) {
  for (const std::string& bytes :
       {"a\r\ncaf\xE9"s, "a\r4\xA0"s, "a\nbc\0d"s, "a\n\xED\xA0\x80"s, "\xFF\xFE\n\0a"s, "\xFF\xFE\n\0\0\xD8\x61\0"s}) {
    EXPECT_THAT([&] { to_utf8(bytes, "f"); }, test::throws_error(Code::kInvalidArgument, "f: line 2 is not UTF-8"));
  }
}

TEST(Encoding, OverlongAndUnfinishedSequencesAreNotUtf8) {
  EXPECT_TRUE(is_utf8("a\0é🚀"s));
  for (const char* bytes : {"\xC0\x80", "\xE2\x82", "\x80", "\xF4\x90\x80\x80"}) EXPECT_FALSE(is_utf8(bytes));
}

TEST(Encoding, FoldingLeavesOtherCharactersAlone) {
  EXPECT_EQ(half_width(plain_punctuation("“１\u00A0–\u200Bｘ！～” 10³ µs — é")), "\"1 -x!~\" 10³ µs — é");
}

}  // namespace
}  // namespace warptune
