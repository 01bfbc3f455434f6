// The product's kernels as plain C++, in the precision that REAL names.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <tuple>

#include "standin.h"

#define KERNEL
#define __device__
#define __shared__ static  // one block runs at a time
#define __launch_bounds__(...)

namespace standin {
namespace {

using std::fabs;
using std::fma;
using std::max;
using std::min;
using std::sqrt;

template <typename T>
T* dynamic_shared() {
  return static_cast<T*>(shared_memory);
}
void __syncthreads() { sync_block(); }
void __syncwarp() { sync_warp(0, 0); }
unsigned __shfl_xor_sync(unsigned lanes, unsigned value, int lane_mask) {
  if (lanes != ~0u) die("only whole warps can shuffle");
  return sync_warp(value, lane_mask);
}
int __popc(unsigned bits) { return __builtin_popcount(bits); }
void atomicOr(unsigned* word, unsigned bits) { *word |= bits; }
unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }

#include "kernels.cu"

template <typename... Parameters>
Kernel describe(void (*kernel)(Parameters...)) {
  return [kernel](void** argument) -> std::function<void()> {
    std::tuple<Parameters...> values;
    std::apply([&](auto&... value) { (memcpy(&value, *argument++, sizeof value), ...); }, values);
    return [kernel, values] { std::apply(kernel, values); };
  };
}

}  // namespace

#define JOIN(a, b) a##b
#define KERNELS_OF(real) JOIN(real, _kernels)
#define ENTRY(name) {#name, describe(name)}

const Kernels& KERNELS_OF(REAL)() {
  static const Kernels kernels = {
      ENTRY(block), ENTRY(gather),  ENTRY(gather_staged), ENTRY(plan_pack),  ENTRY(pack),
      ENTRY(enrol), ENTRY(scatter), ENTRY(to_tiles),      ENTRY(from_tiles), ENTRY(finish),
      ENTRY(layer_norm), ENTRY(softmax), ENTRY(append_rows), ENTRY(mark_overflow),
  };
  return kernels;
}

}  // namespace standin
