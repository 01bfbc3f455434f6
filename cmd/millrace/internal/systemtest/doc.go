// Package systemtest holds only tests. They build the millrace command and use
// it as people do: under each launcher, under Slurm and across two hosts, and
// with ranks that are killed, stopped and interrupted.
//
// Each test runs again inside namespaces of its own, where every process and
// every shared-memory file is the test's, so that leftovers are certain.
//
// They are left out under the race detector, which would not reach the command.
package systemtest
