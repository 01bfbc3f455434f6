// Package release holds the tests that keep today's code compatible with every
// release. They are behind the build tag release: run "make check-release".
//
// Each folder in testdata but models is the record of one release, which "make
// record-release" wrote from that commit:
//
//	api.zip       its exported Go names, in apidiff's format
//	command.txt   facts about its command, one a line
//	shown.txt     the words that its user docs show as code
//	stored/       networks, inputs and part-done checkpoints that its command wrote
//
// The files api-cuda.zip and command-cuda.txt are of the build with CUDA.
//
// A fact is a flag's default, a run's exit status, the type of a JSON field or
// the digest of a result. The tests gather the facts of today's binary in the
// same way, and fail if a recorded one is not among them. So additions pass.
// A name may go if the release's docs don't show it, or if CHANGELOG.md has an
// entry for it. What a release stored must always give the same results.
package release
