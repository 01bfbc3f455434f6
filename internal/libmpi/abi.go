package libmpi

// #include "shim.h"
import "C"

import "fmt"

// A Handle is a communicator, request, message, datatype, operation or window.
type Handle uintptr

// An ABI is a family of libraries that agree on constants and layouts.
type ABI string

// The ABIs that this package speaks.
const (
	OpenMPI  ABI = "Open MPI" // versions 3 to 5
	MPICH    ABI = "MPICH"    // also Intel MPI, MVAPICH and Cray MPICH; its handles have 32 bits
	Standard ABI = "MPI 5"    // version 1 of the standard's, which any MPI may offer as libmpi_abi
)

// Predefined handles and numbers, valid once Load has succeeded.
var (
	World    Handle
	Self     Handle
	CommNull Handle

	Int8       Handle
	Int16      Handle
	Int32      Handle
	Int64      Handle
	Uint8      Handle
	Uint16     Handle
	Uint32     Handle
	Uint64     Handle
	Float32    Handle
	Float64    Handle
	Complex64  Handle
	Complex128 Handle
	Bool       Handle
	Float32Loc Handle
	Float64Loc Handle
	Int32Loc   Handle
	Int64Loc   Handle

	Sum     Handle
	Prod    Handle
	Min     Handle
	Max     Handle
	LAnd    Handle
	LOr     Handle
	LXor    Handle
	BAnd    Handle
	BOr     Handle
	BXor    Handle
	MinLoc  Handle
	MaxLoc  Handle
	Replace Handle
	NoOp    Handle

	AnySource int
	AnyTag    int
	Undefined int

	byteType, infoNull, groupEmpty, errorsReturn, errorsAreFatal Handle

	threadMultiple, typeShared, tagUB, modeNoCheck, inPlace        int
	modeRead, modeWrite, modeReadWrite, modeCreate, modeExclusive  int
	lockShared, lockExclusive                                      int
	handleBytes, statusBytes, sourceOffset, tagOffset, errorOffset int
)

// maxText is the longest version or error string of any ABI.
const maxText = 8192

func (n number) in(abi ABI) int {
	return map[ABI]int{OpenMPI: n.openMPI, MPICH: n.mpich, Standard: n.standard}[abi]
}

// adopt sets every predefined handle and number.
func (abi ABI) adopt() error {
	for _, h := range handles {
		switch abi {
		case OpenMPI:
			*h.to = symbol(h.openMPI)
		case MPICH:
			*h.to = h.mpich
		case Standard:
			*h.to = h.standard
		}
		if *h.to == 0 {
			return fmt.Errorf("it lacks %s", h.name)
		}
	}
	for _, n := range numbers {
		*n.to = n.in(abi)
	}
	C.mr_abi = C.struct_abi{
		handle_bytes:  C.int(handleBytes),
		status_bytes:  C.int(statusBytes),
		source_word:   C.int(sourceOffset / C.sizeof_int),
		tag_word:      C.int(tagOffset / C.sizeof_int),
		error_word:    C.int(errorOffset / C.sizeof_int),
		err_in_status: C.int(classes["MPI_ERR_IN_STATUS"].in(abi)),
		err_no_mem:    C.int(classes["MPI_ERR_NO_MEM"].in(abi)),
		world:         C.handle(World),
		byte:          C.handle(byteType),
		in_place:      C.handle(inPlace),
		unweighted:    C.handle(unweighted.in(abi)),
	}
	return nil
}
