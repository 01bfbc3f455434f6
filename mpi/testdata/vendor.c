// A PMPI library that gives MPICH the version string and the habits of the vendor's MPI that VERSION names.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int MPI_Get_library_version(char *text, int *length) {
    *length = sprintf(text, "%s", getenv("VERSION"));
    return MPI_SUCCESS;
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    if (strstr(getenv("VERSION"), "MVAPICH")) required = MPI_THREAD_SINGLE;
    if (getenv("MPICH_GPU_SUPPORT_ENABLED") && !dlsym(RTLD_DEFAULT, "gtl_is_here")) abort();
    return PMPI_Init_thread(argc, argv, required, provided);
}
