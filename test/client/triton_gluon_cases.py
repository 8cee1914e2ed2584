"""A Gluon kernel that reaches memory in each of Hopper's ways."""

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.ampere import async_copy
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor


@gluon.jit
def through_shared_memory(b, y, BLOCK: gl.constexpr):
    ones: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    fours: gl.constexpr = gl.BlockedLayout([4], [32], [4], [0])
    staged = gl.allocate_shared_memory(gl.float32, [BLOCK], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    async_copy.async_copy_global_to_shared(staged, b + gl.arange(0, BLOCK, ones))
    async_copy.commit_group()
    async_copy.wait_group(0)
    gl.thread_barrier()
    gl.store(gl.convert_layout(y + gl.arange(0, BLOCK, ones), fours), staged.load(fours))


@gluon.jit
def directly(a, x):
    at = gl.arange(0, 128, gl.BlockedLayout([1], [32], [1], [0]))
    gl.store(x + at, gl.load(a + at))


@gluon.jit
def copies(a, b, c, x, y, z, BLOCK: gl.constexpr):
    """x = a, y = b, and z is c times its transpose. Wrong unless BLOCK is 128."""
    gl.warp_specialize([(through_shared_memory, (b, y, BLOCK)), (directly, (a, x))], [1], [40])
    tile = gl.allocate_shared_memory(gl.float32, [64, 64], c.layout)
    arrival = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(arrival, count=1)
    mbarrier.expect(arrival, c.block_type.nbytes)
    tma.async_copy_global_to_shared(c, [0, 0], arrival, tile)
    mbarrier.wait(arrival, phase=0)
    sums = gl.zeros([64, 64], gl.float32, gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 8]))
    result = gl.allocate_shared_memory(gl.float32, [64, 64], z.layout)
    result.store(hopper.warpgroup_mma(tile, tile.permute((1, 0)), sums))
    hopper.fence_async_shared()
    tma.async_copy_shared_to_global(z, [0, 0], result)
    tma.store_wait(0)


def arguments(device):
    layout = gl.NVMMASharedLayout.get_default_for([64, 64], gl.float32)
    tiles = {name: TensorDescriptor.from_tensor(torch.randn(64, 64, device=device), [64, 64], layout) for name in "cz"}
    return {name: torch.randn(128, device=device) for name in "abxy"} | tiles


@gluon.jit
def narrows(x, y, z, BLOCK: gl.constexpr, REUSES: gl.constexpr):
    """y is x in bf16, through a descriptor of its own. z is twice x or, with REUSES, twice y."""
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    shared: gl.constexpr = gl.NVMMASharedLayout.get_default_for([BLOCK], gl.bfloat16)
    values = gl.load(x + gl.arange(0, BLOCK, layout))
    staged = gl.allocate_shared_memory(gl.bfloat16, [BLOCK], shared)
    staged.store(gl.convert_layout(values.to(gl.bfloat16), gl.BlockedLayout([4], [32], [4], [0])))
    hopper.fence_async_shared()
    tma.async_copy_shared_to_global(tma.make_tensor_descriptor(y, [BLOCK], [1], [BLOCK], shared), [0], staged)
    if REUSES:
        values = staged.load(layout).to(gl.float32)
    gl.store(z + gl.arange(0, BLOCK, layout), 2 * values)
    tma.store_wait(0)
