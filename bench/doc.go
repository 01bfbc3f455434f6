// Package bench holds the microbenchmarks behind "millrace bench".
//
// They follow the loops, defaults and output of the OSU Micro-Benchmarks, and
// run on either layer: package mpi, or the data channel. peers/mpi.c has the main
// loops in C, and the program in figures/ measures one against the other.
package bench
