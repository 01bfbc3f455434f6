// Package shm lets the processes of one host share memory.
//
// Each process owns one [Region], and maps the region of each of the others as a
// [Peer]. A region holds:
//
//   - a ring buffer for each peer, which that peer writes and the owner reads
//     ([Writer], [Reader]);
//   - a table of loans, by which the owner lets a peer read a buffer in place and
//     can still take it back at any moment ([Region.Lend]);
//   - a staging area, for copies of buffers that peers can't reach ([Region.Stage]);
//   - an arena, for buffers that the program allocates there ([Region.Alloc]).
//
// A process that has nothing to read sleeps on its [waker.Waker], which peers can wake.
//
// A region is an anonymous file that peers open through /proc. It has no name in
// any file system, so it vanishes with the last process that maps it, however
// they end.
package shm
