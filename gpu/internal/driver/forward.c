//go:build cuda

// Lets a program that links gorgonia.org/cu start where there is no driver.
//
// That package links with -lcuda, and ends the process if cuInit fails while it
// is being initialized. Here the empty libcuda.a answers to -lcuda, cuInit does
// nothing, and every other function jumps through a pointer that
// millrace_load_cuda fills in. All are hidden, so that a CUDA-aware MPI library
// binds to the driver and not to them.

#include "forward.h"

#include <dlfcn.h>

#define HIDDEN __attribute__((visibility("hidden")))

#if defined(__x86_64__)
#define JUMP(pointer) "jmp *" pointer "(%rip)\n"
#elif defined(__aarch64__)
#define JUMP(pointer) "adrp x16, " pointer "\nldr x16, [x16, :lo12:" pointer "]\nbr x16\n"
#endif

HIDDEN CUresult cuInit(unsigned flags) { return CUDA_SUCCESS; }

static CUresult absent(void) { return CUDA_ERROR_NOT_INITIALIZED; }

// The step from X to FORWARD expands cuda.h's suffix.
#define X(name) FORWARD(name)
#define FORWARD(name)                                                                       \
  HIDDEN void* millrace_##name = absent;                                                    \
  __asm__(".pushsection .text\n.p2align 2\n.globl " #name "\n.hidden " #name "\n.type " #name \
          ", %function\n" #name ":\n" JUMP("millrace_" #name) ".popsection");
#include "functions.h"
#undef FORWARD

const char* millrace_load_cuda(CUresult* initialized) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (!driver) return dlerror();

  void* found;
#define FORWARD(name) \
  if ((found = dlsym(driver, #name))) millrace_##name = found;
#include "functions.h"

  CUresult (*init)(unsigned) = dlsym(driver, "cuInit");
  if (!init) return dlerror();
  *initialized = init(0);
  return NULL;
}
