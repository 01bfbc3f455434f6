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
	OpenMPI ABI = "Open MPI"
	MPICH   ABI = "MPICH"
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

	Sum    Handle
	Prod   Handle
	Min    Handle
	Max    Handle
	LAnd   Handle
	LOr    Handle
	LXor   Handle
	BAnd   Handle
	BOr    Handle
	BXor   Handle
	MinLoc Handle
	MaxLoc Handle

	AnySource int
	AnyTag    int
	Undefined int

	byteType, infoNull, errorsReturn Handle

	threadMultiple, typeShared, tagUB, modeNoCheck, inPlace, errInStatus, errNoMem int
	handleBytes, statusBytes, sourceOffset, tagOffset, errorOffset                 int
)

// handles gives each handle's name in C, the Open MPI symbol whose address it
// is, and its value in MPICH.
var handles = []struct {
	to      *Handle
	name    string
	openMPI string
	mpich   Handle
}{
	{&World, "MPI_COMM_WORLD", "ompi_mpi_comm_world", 0x44000000},
	{&Self, "MPI_COMM_SELF", "ompi_mpi_comm_self", 0x44000001},
	{&CommNull, "MPI_COMM_NULL", "ompi_mpi_comm_null", 0x04000000},
	{&infoNull, "MPI_INFO_NULL", "ompi_mpi_info_null", 0x1c000000},
	{&errorsReturn, "MPI_ERRORS_RETURN", "ompi_mpi_errors_return", 0x54000001},

	{&byteType, "MPI_BYTE", "ompi_mpi_byte", 0x4c00010d},
	{&Int8, "MPI_INT8_T", "ompi_mpi_int8_t", 0x4c000137},
	{&Int16, "MPI_INT16_T", "ompi_mpi_int16_t", 0x4c000238},
	{&Int32, "MPI_INT32_T", "ompi_mpi_int32_t", 0x4c000439},
	{&Int64, "MPI_INT64_T", "ompi_mpi_int64_t", 0x4c00083a},
	{&Uint8, "MPI_UINT8_T", "ompi_mpi_uint8_t", 0x4c00013b},
	{&Uint16, "MPI_UINT16_T", "ompi_mpi_uint16_t", 0x4c00023c},
	{&Uint32, "MPI_UINT32_T", "ompi_mpi_uint32_t", 0x4c00043d},
	{&Uint64, "MPI_UINT64_T", "ompi_mpi_uint64_t", 0x4c00083e},
	{&Float32, "MPI_FLOAT", "ompi_mpi_float", 0x4c00040a},
	{&Float64, "MPI_DOUBLE", "ompi_mpi_double", 0x4c00080b},
	{&Complex64, "MPI_C_FLOAT_COMPLEX", "ompi_mpi_c_float_complex", 0x4c000840},
	{&Complex128, "MPI_C_DOUBLE_COMPLEX", "ompi_mpi_c_double_complex", 0x4c001041},
	{&Bool, "MPI_C_BOOL", "ompi_mpi_c_bool", 0x4c00013f},
	{&Float32Loc, "MPI_FLOAT_INT", "ompi_mpi_float_int", 0x8c000000},
	{&Float64Loc, "MPI_DOUBLE_INT", "ompi_mpi_double_int", 0x8c000001},
	{&Int32Loc, "MPI_2INT", "ompi_mpi_2int", 0x4c000816},
	{&Int64Loc, "MPI_LONG_INT", "ompi_mpi_long_int", 0x8c000002},

	{&Max, "MPI_MAX", "ompi_mpi_op_max", 0x58000001},
	{&Min, "MPI_MIN", "ompi_mpi_op_min", 0x58000002},
	{&Sum, "MPI_SUM", "ompi_mpi_op_sum", 0x58000003},
	{&Prod, "MPI_PROD", "ompi_mpi_op_prod", 0x58000004},
	{&LAnd, "MPI_LAND", "ompi_mpi_op_land", 0x58000005},
	{&BAnd, "MPI_BAND", "ompi_mpi_op_band", 0x58000006},
	{&LOr, "MPI_LOR", "ompi_mpi_op_lor", 0x58000007},
	{&BOr, "MPI_BOR", "ompi_mpi_op_bor", 0x58000008},
	{&LXor, "MPI_LXOR", "ompi_mpi_op_lxor", 0x58000009},
	{&BXor, "MPI_BXOR", "ompi_mpi_op_bxor", 0x5800000a},
	{&MinLoc, "MPI_MINLOC", "ompi_mpi_op_minloc", 0x5800000b},
	{&MaxLoc, "MPI_MAXLOC", "ompi_mpi_op_maxloc", 0x5800000c},
}

// A number is an expression in C, and its value in each ABI.
type number struct {
	name           string
	openMPI, mpich int
}

func (n number) in(abi ABI) int {
	if abi == OpenMPI {
		return n.openMPI
	}
	return n.mpich
}

var numbers = map[*int]number{
	&AnySource:      {"MPI_ANY_SOURCE", -1, -2},
	&AnyTag:         {"MPI_ANY_TAG", -1, -1},
	&Undefined:      {"MPI_UNDEFINED", -32766, -32766},
	&threadMultiple: {"MPI_THREAD_MULTIPLE", 3, 3},
	&typeShared:     {"MPI_COMM_TYPE_SHARED", 0, 1},
	&tagUB:          {"MPI_TAG_UB", 0, 0x64400001},
	&modeNoCheck:    {"MPI_MODE_NOCHECK", 1, 1024},
	&inPlace:        {"MPI_IN_PLACE", 1, -1},
	&errInStatus:    {"MPI_ERR_IN_STATUS", 18, 17},
	&errNoMem:       {"MPI_ERR_NO_MEM", 39, 34},
	&handleBytes:    {"sizeof(MPI_Request)", 8, 4},
	&statusBytes:    {"sizeof(MPI_Status)", 24, 20},
	&sourceOffset:   {"offsetof(MPI_Status, MPI_SOURCE)", 0, 8},
	&tagOffset:      {"offsetof(MPI_Status, MPI_TAG)", 4, 12},
	&errorOffset:    {"offsetof(MPI_Status, MPI_ERROR)", 8, 16},
}

// classes are the error classes that the calls in use can return.
var classes = []number{
	{"MPI_ERR_BUFFER", 1, 1},
	{"MPI_ERR_COUNT", 2, 2},
	{"MPI_ERR_TYPE", 3, 3},
	{"MPI_ERR_TAG", 4, 4},
	{"MPI_ERR_COMM", 5, 5},
	{"MPI_ERR_RANK", 6, 6},
	{"MPI_ERR_REQUEST", 7, 19},
	{"MPI_ERR_ROOT", 8, 7},
	{"MPI_ERR_GROUP", 9, 8},
	{"MPI_ERR_OP", 10, 9},
	{"MPI_ERR_TOPOLOGY", 11, 10},
	{"MPI_ERR_DIMS", 12, 11},
	{"MPI_ERR_ARG", 13, 12},
	{"MPI_ERR_UNKNOWN", 14, 13},
	{"MPI_ERR_TRUNCATE", 15, 14},
	{"MPI_ERR_OTHER", 16, 15},
	{"MPI_ERR_INTERN", 17, 16},
	{"MPI_ERR_NO_MEM", 39, 34},
	{"MPI_ERR_WIN", 53, 45},
}

// maxText is the longest version or error string of either ABI.
const maxText = 8192

// adopt sets every predefined handle and number.
func adopt(abi ABI) error {
	for _, h := range handles {
		*h.to = h.mpich
		if abi == OpenMPI {
			if *h.to = symbol(h.openMPI); *h.to == 0 {
				return fmt.Errorf("it lacks %s", h.openMPI)
			}
		}
	}
	for to, n := range numbers {
		*to = n.in(abi)
	}
	C.mr_abi = C.struct_abi{
		handle_bytes:  C.int(handleBytes),
		status_bytes:  C.int(statusBytes),
		source_word:   C.int(sourceOffset / C.sizeof_int),
		tag_word:      C.int(tagOffset / C.sizeof_int),
		error_word:    C.int(errorOffset / C.sizeof_int),
		err_in_status: C.int(errInStatus),
		err_no_mem:    C.int(errNoMem),
		byte:          C.handle(byteType),
		in_place:      C.handle(inPlace),
	}
	return nil
}
