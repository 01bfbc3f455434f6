"""An mpi4py rank that makes the calls of guest/main.go's mixed."""

import os

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
me, size = world.rank, world.size
before, after = (me - 1) % size, (me + 1) % size

token = np.array([me], np.float64)
world.Sendrecv_replace(token, after, 7, before, 7)
assert token[0] == before

large = 1 << 16
fields = np.arange(size * large, dtype=np.float64).reshape(size, large)
mine, got = fields[me], np.zeros(large)
world.Sendrecv(mine, after, 1, got, before, 1)
assert (got == fields[before]).all()
half = MPI.DOUBLE.Create_vector(large // 2, 1, 2).Commit()
world.Sendrecv([mine, 1, half], after, 2, [got[1:], 1, half], before, 2)
assert (got[1::2] == fields[before][::2]).all()
world.Sendrecv(mine, after, 3, got, before, 3)
assert (got == fields[before]).all()

window = MPI.Win.Allocate(mine.nbytes, mine.itemsize, comm=world)
addend = np.array([0.5])
window.Fence()
window.Put(mine, after)
window.Fence()
window.Accumulate(addend, me)
window.Fence()
window.Get(got, after)
window.Fence()
got[0] -= 0.5
assert (got == mine).all()
window.Free()

file = MPI.File.Open(world, os.environ["SHARED_FILE"], MPI.MODE_CREATE | MPI.MODE_RDWR)
column = MPI.DOUBLE.Create_vector(large, 1, size).Commit()
file.Set_view(me * mine.itemsize, MPI.DOUBLE, column)
file.Write_at_all(0, mine)
file.Sync()
world.Barrier()
file.Sync()
file.Set_view(after * mine.itemsize, MPI.DOUBLE, column)
file.Read_at_all(0, got)
assert (got == fields[after]).all()
file.Close()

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
