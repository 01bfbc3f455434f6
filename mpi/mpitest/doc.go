// Package mpitest runs a test on several MPI ranks from plain "go test".
//
// The test binary starts itself again under the mpirun of each MPI that is
// installed, Open MPI and MPICH, selecting only the test at hand. -race and
// -cover work as usual.
//
// A test whose MPI is not installed is skipped, or fails if MILLRACE_TEST_STRICT
// is set. MILLRACE_TEST_OPENMPI and MILLRACE_TEST_MPICH replace the launcher
// with a command of your own, such as "mpirun.mpich -hosts a,b" or
// "srun --mpi=pmix", to which "-n RANKS PROGRAM" is added.
package mpitest
