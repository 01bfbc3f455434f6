package libmpi

// The constants of each ABI, by their names in C. A test compares each column with a real header.

// handles are the predefined ones. Open MPI's are the addresses of symbols.
var handles = []struct {
	name            string
	to              *Handle
	openMPI         string
	mpich, standard Handle
}{
	{"MPI_COMM_WORLD", &World, "ompi_mpi_comm_world", 0x44000000, 0x101},
	{"MPI_COMM_SELF", &Self, "ompi_mpi_comm_self", 0x44000001, 0x102},
	{"MPI_COMM_NULL", &CommNull, "ompi_mpi_comm_null", 0x04000000, 0x100},
	{"MPI_GROUP_EMPTY", &groupEmpty, "ompi_mpi_group_empty", 0x48000000, 0x109},
	{"MPI_INFO_NULL", &infoNull, "ompi_mpi_info_null", 0x1c000000, 0x130},
	{"MPI_ERRORS_RETURN", &errorsReturn, "ompi_mpi_errors_return", 0x54000001, 0x143},
	{"MPI_ERRORS_ARE_FATAL", &errorsAreFatal, "ompi_mpi_errors_are_fatal", 0x54000000, 0x141},
	{"MPI_BYTE", &byteType, "ompi_mpi_byte", 0x4c00010d, 0x247},
	{"MPI_INT8_T", &Int8, "ompi_mpi_int8_t", 0x4c000137, 0x240},
	{"MPI_INT16_T", &Int16, "ompi_mpi_int16_t", 0x4c000238, 0x248},
	{"MPI_INT32_T", &Int32, "ompi_mpi_int32_t", 0x4c000439, 0x250},
	{"MPI_INT64_T", &Int64, "ompi_mpi_int64_t", 0x4c00083a, 0x258},
	{"MPI_UINT8_T", &Uint8, "ompi_mpi_uint8_t", 0x4c00013b, 0x241},
	{"MPI_UINT16_T", &Uint16, "ompi_mpi_uint16_t", 0x4c00023c, 0x249},
	{"MPI_UINT32_T", &Uint32, "ompi_mpi_uint32_t", 0x4c00043d, 0x251},
	{"MPI_UINT64_T", &Uint64, "ompi_mpi_uint64_t", 0x4c00083e, 0x259},
	{"MPI_FLOAT", &Float32, "ompi_mpi_float", 0x4c00040a, 0x210},
	{"MPI_DOUBLE", &Float64, "ompi_mpi_double", 0x4c00080b, 0x214},
	{"MPI_C_FLOAT_COMPLEX", &Complex64, "ompi_mpi_c_float_complex", 0x4c000840, 0x212},
	{"MPI_C_DOUBLE_COMPLEX", &Complex128, "ompi_mpi_c_double_complex", 0x4c001041, 0x216},
	{"MPI_C_BOOL", &Bool, "ompi_mpi_c_bool", 0x4c00013f, 0x238},
	{"MPI_FLOAT_INT", &Float32Loc, "ompi_mpi_float_int", 0x8c000000, 0x228},
	{"MPI_DOUBLE_INT", &Float64Loc, "ompi_mpi_double_int", 0x8c000001, 0x229},
	{"MPI_2INT", &Int32Loc, "ompi_mpi_2int", 0x4c000816, 0x22b},
	{"MPI_LONG_INT", &Int64Loc, "ompi_mpi_long_int", 0x8c000002, 0x22a},
	{"MPI_MAX", &Max, "ompi_mpi_op_max", 0x58000001, 0x23},
	{"MPI_MIN", &Min, "ompi_mpi_op_min", 0x58000002, 0x22},
	{"MPI_SUM", &Sum, "ompi_mpi_op_sum", 0x58000003, 0x21},
	{"MPI_PROD", &Prod, "ompi_mpi_op_prod", 0x58000004, 0x24},
	{"MPI_LAND", &LAnd, "ompi_mpi_op_land", 0x58000005, 0x30},
	{"MPI_BAND", &BAnd, "ompi_mpi_op_band", 0x58000006, 0x28},
	{"MPI_LOR", &LOr, "ompi_mpi_op_lor", 0x58000007, 0x31},
	{"MPI_BOR", &BOr, "ompi_mpi_op_bor", 0x58000008, 0x29},
	{"MPI_LXOR", &LXor, "ompi_mpi_op_lxor", 0x58000009, 0x32},
	{"MPI_BXOR", &BXor, "ompi_mpi_op_bxor", 0x5800000a, 0x2a},
	{"MPI_MINLOC", &MinLoc, "ompi_mpi_op_minloc", 0x5800000b, 0x38},
	{"MPI_MAXLOC", &MaxLoc, "ompi_mpi_op_maxloc", 0x5800000c, 0x39},
	{"MPI_REPLACE", &Replace, "ompi_mpi_op_replace", 0x5800000d, 0x3c},
	{"MPI_NO_OP", &NoOp, "ompi_mpi_op_no_op", 0x5800000e, 0x3d},
}

// A number has a value in each ABI.
type number struct{ openMPI, mpich, standard int }

var numbers = []struct {
	name string
	to   *int
	number
}{
	{"MPI_ANY_SOURCE", &AnySource, number{-1, -2, -1}},
	{"MPI_ANY_TAG", &AnyTag, number{-1, -1, -2}},
	{"MPI_UNDEFINED", &Undefined, number{-32766, -32766, -32766}},
	{"MPI_THREAD_MULTIPLE", &threadMultiple, number{3, 3, 4096}},
	{"MPI_COMM_TYPE_SHARED", &typeShared, number{0, 1, 221}},
	{"MPI_TAG_UB", &tagUB, number{0, 0x64400001, 501}},
	{"MPI_MODE_NOCHECK", &modeNoCheck, number{1, 1024, 1024}},
	{"MPI_MODE_RDONLY", &modeRead, number{2, 2, 16}},
	{"MPI_MODE_WRONLY", &modeWrite, number{4, 4, 256}},
	{"MPI_MODE_RDWR", &modeReadWrite, number{8, 8, 32}},
	{"MPI_MODE_CREATE", &modeCreate, number{1, 1, 2}},
	{"MPI_MODE_EXCL", &modeExclusive, number{64, 64, 8}},
	{"MPI_LOCK_SHARED", &lockShared, number{2, 235, 302}},
	{"MPI_LOCK_EXCLUSIVE", &lockExclusive, number{1, 234, 301}},
	{"MPI_IN_PLACE", &inPlace, number{1, -1, 1}},
	{"sizeof(MPI_Request)", &handleBytes, number{8, 4, 8}},
	{"sizeof(MPI_Status)", &statusBytes, number{24, 20, 32}},
	{"offsetof(MPI_Status, MPI_SOURCE)", &sourceOffset, number{0, 8, 0}},
	{"offsetof(MPI_Status, MPI_TAG)", &tagOffset, number{4, 12, 4}},
	{"offsetof(MPI_Status, MPI_ERROR)", &errorOffset, number{8, 16, 8}},
}

// unweighted is MPI_UNWEIGHTED, or zero where that is a variable of the library.
var unweighted = number{2, 0, 10}

// classes are the error classes that the calls in use can return.
var classes = map[string]number{
	"MPI_ERR_ACCESS":                {20, 20, 20},
	"MPI_ERR_AMODE":                 {21, 21, 21},
	"MPI_ERR_ARG":                   {13, 12, 13},
	"MPI_ERR_BAD_FILE":              {23, 22, 23},
	"MPI_ERR_BUFFER":                {1, 1, 1},
	"MPI_ERR_COMM":                  {5, 5, 5},
	"MPI_ERR_COUNT":                 {2, 2, 2},
	"MPI_ERR_DIMS":                  {12, 11, 12},
	"MPI_ERR_FILE":                  {30, 27, 30},
	"MPI_ERR_FILE_EXISTS":           {28, 25, 28},
	"MPI_ERR_FILE_IN_USE":           {29, 26, 29},
	"MPI_ERR_GROUP":                 {9, 8, 9},
	"MPI_ERR_INFO_KEY":              {31, 29, 31},
	"MPI_ERR_INFO_VALUE":            {33, 30, 33},
	"MPI_ERR_INTERN":                {17, 16, 17},
	"MPI_ERR_IN_STATUS":             {18, 17, 19},
	"MPI_ERR_IO":                    {35, 32, 35},
	"MPI_ERR_NO_MEM":                {39, 34, 39},
	"MPI_ERR_NO_SPACE":              {41, 36, 41},
	"MPI_ERR_NO_SUCH_FILE":          {42, 37, 42},
	"MPI_ERR_OP":                    {10, 9, 10},
	"MPI_ERR_OTHER":                 {16, 15, 16},
	"MPI_ERR_QUOTA":                 {44, 39, 44},
	"MPI_ERR_RANK":                  {6, 6, 6},
	"MPI_ERR_READ_ONLY":             {45, 40, 45},
	"MPI_ERR_REQUEST":               {7, 19, 7},
	"MPI_ERR_RMA_RANGE":             {68, 55, 48},
	"MPI_ERR_RMA_SYNC":              {47, 50, 50},
	"MPI_ERR_ROOT":                  {8, 7, 8},
	"MPI_ERR_TAG":                   {4, 4, 4},
	"MPI_ERR_TOPOLOGY":              {11, 10, 11},
	"MPI_ERR_TRUNCATE":              {15, 14, 15},
	"MPI_ERR_TYPE":                  {3, 3, 3},
	"MPI_ERR_UNKNOWN":               {14, 13, 14},
	"MPI_ERR_UNSUPPORTED_OPERATION": {52, 44, 55},
	"MPI_ERR_WIN":                   {53, 45, 56},
}
