#include "core/base/prefix_hash.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <array>
#include <map>
#include <memory>
#include <mutex>

#include "core/base/fail.h"

namespace warptune {
namespace {

constexpr size_t kPrefixBlockBytes = 2048;
constexpr size_t kMostPrefixBlocks = 8192;

class HashState {
 public:
  HashState() { require(context_ ? EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) : 0); }

  HashState(const HashState& before, std::string_view more) {
    require(context_ ? EVP_MD_CTX_copy_ex(context_.get(), before.context_.get()) : 0);
    require(EVP_DigestUpdate(context_.get(), more.data(), more.size()));
  }

  std::string finish() && {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
    require(EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr));
    constexpr std::string_view kDigits = "0123456789abcdef";
    std::string hex;
    for (const unsigned char byte : digest) hex.append({kDigits[byte / 16], kDigits[byte % 16]});
    return hex;
  }

 private:
  static void require(int status) {
    if (status != 1) fail(Code::kInternal, "OpenSSL offers no SHA-256; check its configuration (OPENSSL_CONF)");
  }

  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

class PrefixTree {
 public:
  std::string hash(std::string_view head, std::string_view text) {
    const std::lock_guard lock(mutex_);
    if (blocks_ > kMostPrefixBlocks) {
      root_.next.clear();
      blocks_ = 0;
    }
    Node* node = &after(root_, head);
    for (; text.size() >= kPrefixBlockBytes; text.remove_prefix(kPrefixBlockBytes))
      node = &after(*node, text.substr(0, kPrefixBlockBytes));
    return HashState(node->state, text).finish();
  }

 private:
  struct Node {
    HashState state;
    std::map<std::string, std::unique_ptr<Node>, std::less<>> next;
  };

  Node& after(Node& node, std::string_view block) {
    if (node.next.size() == 1 && node.next.begin()->first == block) return *node.next.begin()->second;
    if (const auto known = node.next.find(block); known != node.next.end()) return *known->second;
    ++blocks_;
    return *node.next.emplace(block, std::make_unique<Node>(Node{HashState(node.state, block)})).first->second;
  }

  std::mutex mutex_;
  Node root_;
  size_t blocks_ = 0;
};

}  // namespace

std::string sha256_with_known_prefixes(std::string_view head, std::string_view text) {
  static PrefixTree& tree = *new PrefixTree;  // Never destroyed: threads may still hash while the process exits.
  return tree.hash(head, text);
}

}  // namespace warptune
