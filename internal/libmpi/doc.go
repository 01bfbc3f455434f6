// Package libmpi loads an MPI library while the program runs, and calls it.
//
// It hides the difference between the Open MPI and MPICH ABIs, bounds the OS
// threads inside the library, and refuses calls after Finalize. It checks no
// arguments and pins no memory: a buffer under a request that is not done must
// stay pinned, and only one goroutine at a time may use a request.
//
// Calls that take a patience poll in C for about that long, which is far
// quicker than crossing from Go for each test. After the first few microseconds
// they yield the core between tests. A patience of zero tests once.
package libmpi
