// Package libmpi loads an MPI library while the program runs, and calls it.
//
// It hides the differences between the ABIs, bounds the OS
// threads inside the library, and refuses calls after Finalize. It checks no
// arguments and pins no memory: requests and their buffers belong to package progress.
//
// Whatever Millrace changes in the whole process for MPI's sake is a row of the
// table in workarounds.go.
//
// Calls that take a patience poll in C for about that long, which is far
// quicker than crossing from Go for each test. After the first few microseconds
// they yield the core between tests. A patience of zero tests once.
package libmpi
