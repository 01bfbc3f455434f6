"""An mpi4py rank that makes the calls of guest/main.go's mixed."""

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
me, size = world.rank, world.size
before = (me - 1) % size

token = np.array([me], np.float64)
world.Sendrecv_replace(token, (me + 1) % size, 7, before, 7)
assert token[0] == before

points = np.zeros((100_001, 3))
points[-1, -1] = me + 1
world.Bcast(points)
assert points[-1, -1] == 1

sums = np.zeros(1 << 15, np.int32)
sums[0] = me
world.Allreduce(MPI.IN_PLACE, sums)
world.Iallreduce(MPI.IN_PLACE, sums, MPI.MAX).Wait()
assert sums[0] == size * (size - 1) // 2

blocks = me * size + np.arange(size, dtype=np.int64)
world.Alltoall(MPI.IN_PLACE, blocks)
assert blocks[-1] == (size - 1) * size + me
world.Allgatherv(np.array([me], np.int64), [blocks, [1] * size])
assert blocks[-1] == size - 1

world.Create(world.group)
world.Create_cart([1, size]).Sub([False, True])
world.Split(1, me)
world.Barrier()
print("the peer is done")
