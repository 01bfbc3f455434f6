// A PMI-1 client library, such as Flux gives Open MPI 4. It speaks the wire
// protocol that Flux and MPICH's mpirun have in common.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char reply[4096];

static int number(const char *variable) { return atoi(getenv(variable)); }

static int hear(void) {
    size_t n = 0;
    while (read(number("PMI_FD"), &reply[n], 1) == 1 && reply[n] != '\n') n++;
    reply[n] = 0;
    return strstr(reply, "rc=-1") || strstr(reply, "rc=1") ? -1 : 0;
}

#define ASK(...) (dprintf(number("PMI_FD"), __VA_ARGS__), hear())

static int field(const char *name, char *value) {
    const char *found = strstr(reply, name);
    return found && sscanf(found + strlen(name), "%s", value) == 1 ? 0 : -1;
}

int PMI_Init(int *spawned) { return *spawned = 0, ASK("cmd=init pmi_version=1 pmi_subversion=1\n"); }
int PMI_Initialized(int *yes) { return *yes = reply[0] != 0, 0; }
int PMI_Finalize(void) { return ASK("cmd=finalize\n"); }
int PMI_Abort(int status, const char *text) { exit(status); }
int PMI_Barrier(void) { return ASK("cmd=barrier_in\n"); }
int PMI_Get_rank(int *rank) { return *rank = number("PMI_RANK"), 0; }
int PMI_Get_size(int *size) { return *size = number("PMI_SIZE"), 0; }
int PMI_Get_universe_size(int *size) { return PMI_Get_size(size); }
int PMI_Get_clique_size(int *size) { return PMI_Get_size(size); }
int PMI_Get_appnum(int *app) { return *app = 0; }
int PMI_KVS_Get_name_length_max(int *length) { return *length = 256, 0; }
int PMI_KVS_Get_key_length_max(int *length) { return *length = 64, 0; }
int PMI_KVS_Get_value_length_max(int *length) { return *length = 512, 0; }
int PMI_KVS_Get_my_name(char *name, int length) { return ASK("cmd=get_my_kvsname\n") || field("kvsname=", name); }
int PMI_KVS_Commit(const char *name) { return 0; }

int PMI_Get_clique_ranks(int *ranks, int size) {
    for (int i = 0; i < size; i++) ranks[i] = i;
    return 0;
}

// Values go in hexadecimal, since Open MPI's hold spaces.
int PMI_KVS_Put(const char *name, const char *key, const char *value) {
    char hex[1024] = "";
    for (int i = 0; value[i]; i++) sprintf(&hex[2 * i], "%02x", value[i]);
    return ASK("cmd=put kvsname=%s key=%s value=%s\n", name, key, hex);
}

int PMI_KVS_Get(const char *name, const char *key, char *value, int length) {
    char hex[1024];
    if (ASK("cmd=get kvsname=%s key=%s\n", name, key) || field("value=", hex)) return -1;
    size_t n = strlen(hex) / 2;
    for (size_t i = 0; i < n; i++) sscanf(&hex[2 * i], "%2hhx", &value[i]);
    return value[n] = 0;
}
