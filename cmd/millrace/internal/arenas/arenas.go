// Package arenas keeps C's malloc to one arena in a process that has a limit on its
// address space, as from ulimit -v. Importing it is enough.
//
// glibc otherwise reserves 64 MiB of addresses for each thread. Go starts threads as it
// sees fit, so no budget can allow for them, and it dies if its heap then can't grow.
// The limit must be set before Go starts its first threads, and so is set from C.
package arenas

import "C"
