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
	OpenMPI  ABI = "Open MPI"
	MPICH    ABI = "MPICH"
	Standard ABI = "MPI 5"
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

// A descriptor holds all that one ABI fixes, by the names in C. Each has a file
// of its own, and a test compares it with a real header.
type descriptor struct {
	abi ABI
	// A predefined handle is a constant, or else the address of a symbol.
	handles map[string]Handle
	symbols map[string]string
	numbers map[string]int
	// classes are the error classes that the calls in use can return.
	classes map[string]int
	// unweighted is MPI_UNWEIGHTED, or zero where that is a variable of the library.
	unweighted uintptr
}

// adopted describes the loaded library.
var adopted *descriptor

// handles and numbers are what every descriptor must give a value for.
var (
	handles = map[string]*Handle{
		"MPI_COMM_WORLD": &World, "MPI_COMM_SELF": &Self, "MPI_COMM_NULL": &CommNull,
		"MPI_GROUP_EMPTY": &groupEmpty, "MPI_INFO_NULL": &infoNull, "MPI_ERRORS_RETURN": &errorsReturn,
		"MPI_ERRORS_ARE_FATAL": &errorsAreFatal,

		"MPI_BYTE": &byteType, "MPI_INT8_T": &Int8, "MPI_INT16_T": &Int16, "MPI_INT32_T": &Int32,
		"MPI_INT64_T": &Int64, "MPI_UINT8_T": &Uint8, "MPI_UINT16_T": &Uint16, "MPI_UINT32_T": &Uint32,
		"MPI_UINT64_T": &Uint64, "MPI_FLOAT": &Float32, "MPI_DOUBLE": &Float64, "MPI_C_FLOAT_COMPLEX": &Complex64,
		"MPI_C_DOUBLE_COMPLEX": &Complex128, "MPI_C_BOOL": &Bool, "MPI_FLOAT_INT": &Float32Loc, "MPI_DOUBLE_INT": &Float64Loc,
		"MPI_2INT": &Int32Loc, "MPI_LONG_INT": &Int64Loc,

		"MPI_MAX": &Max, "MPI_MIN": &Min, "MPI_SUM": &Sum, "MPI_PROD": &Prod,
		"MPI_LAND": &LAnd, "MPI_BAND": &BAnd, "MPI_LOR": &LOr, "MPI_BOR": &BOr,
		"MPI_LXOR": &LXor, "MPI_BXOR": &BXor, "MPI_MINLOC": &MinLoc, "MPI_MAXLOC": &MaxLoc,
		"MPI_REPLACE": &Replace, "MPI_NO_OP": &NoOp,
	}
	numbers = map[string]*int{
		"MPI_ANY_SOURCE":                   &AnySource,
		"MPI_ANY_TAG":                      &AnyTag,
		"MPI_UNDEFINED":                    &Undefined,
		"MPI_THREAD_MULTIPLE":              &threadMultiple,
		"MPI_COMM_TYPE_SHARED":             &typeShared,
		"MPI_TAG_UB":                       &tagUB,
		"MPI_MODE_NOCHECK":                 &modeNoCheck,
		"MPI_MODE_RDONLY":                  &modeRead,
		"MPI_MODE_WRONLY":                  &modeWrite,
		"MPI_MODE_RDWR":                    &modeReadWrite,
		"MPI_MODE_CREATE":                  &modeCreate,
		"MPI_MODE_EXCL":                    &modeExclusive,
		"MPI_LOCK_SHARED":                  &lockShared,
		"MPI_LOCK_EXCLUSIVE":               &lockExclusive,
		"MPI_IN_PLACE":                     &inPlace,
		"sizeof(MPI_Request)":              &handleBytes,
		"sizeof(MPI_Status)":               &statusBytes,
		"offsetof(MPI_Status, MPI_SOURCE)": &sourceOffset,
		"offsetof(MPI_Status, MPI_TAG)":    &tagOffset,
		"offsetof(MPI_Status, MPI_ERROR)":  &errorOffset,
	}
)

// maxText is the longest version or error string of any ABI.
const maxText = 8192

// adopt sets every predefined handle and number.
func (d *descriptor) adopt() error {
	for name, to := range handles {
		if *to = d.handles[name]; *to == 0 {
			*to = symbol(d.symbols[name])
		}
		if *to == 0 {
			return fmt.Errorf("it lacks %s", name)
		}
	}
	for name, to := range numbers {
		*to = d.numbers[name]
	}
	adopted = d
	C.mr_abi = C.struct_abi{
		handle_bytes:  C.int(handleBytes),
		status_bytes:  C.int(statusBytes),
		source_word:   C.int(sourceOffset / C.sizeof_int),
		tag_word:      C.int(tagOffset / C.sizeof_int),
		error_word:    C.int(errorOffset / C.sizeof_int),
		err_in_status: C.int(d.classes["MPI_ERR_IN_STATUS"]),
		err_no_mem:    C.int(d.classes["MPI_ERR_NO_MEM"]),
		world:         C.handle(World),
		byte:          C.handle(byteType),
		in_place:      C.handle(inPlace),
		unweighted:    C.handle(d.unweighted),
	}
	return nil
}
