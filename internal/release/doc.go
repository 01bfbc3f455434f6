// Package release holds the tests that keep today's code compatible with every
// release. They are behind the build tag release: run "make check-release".
//
// Each folder in testdata is the record of one release, which "make
// record-release" wrote from that commit:
//
//	api.zip       its exported Go names, in apidiff's format
//	command.txt   facts about its command, one a line
//	stored/       networks, inputs and part-done checkpoints that its command wrote
//
// The files api-cuda.zip and command-cuda.txt are of the build with CUDA.
//
// A fact is a flag's default, a run's exit status, the type of a JSON field or
// the digest of a result. The tests gather the facts of today's binary in the
// same way, and fail if a recorded one is not among them. So additions pass.
package release
