#include "server/store/disk.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>

#include "kernels/support/environment.h"

namespace warptune::server {

bool is_on_network_disk(const std::filesystem::path& file) {
  constexpr uint32_t kLustre = 0x0BD00BD0, kGpfs = 0x47504653, kBeeGfs = 0x19830326, kGfs2 = 0x01161970;
  constexpr auto kKinds =
      std::to_array<uint32_t>({NFS_SUPER_MAGIC, SMB_SUPER_MAGIC, CIFS_SUPER_MAGIC, SMB2_SUPER_MAGIC, CEPH_SUPER_MAGIC,
                               AFS_SUPER_MAGIC, AFS_FS_MAGIC, OCFS2_SUPER_MAGIC, kLustre, kGpfs, kBeeGfs, kGfs2});
  if (environment_variable("WARPTUNE_NETWORK_DISK") == "1") return true;
  struct statfs disk{};
  return statfs(file.parent_path().c_str(), &disk) == 0 &&
         std::ranges::count(kKinds, static_cast<uint32_t>(disk.f_type)) > 0;
}

}  // namespace warptune::server
