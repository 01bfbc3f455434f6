// What the instructions of PTX mean, where C++ has no operator for them. The output of
// gpu/internal/ptx2cc calls these. A NaN has the payload that the host gives it.
#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "grid.h"

namespace standin {

using pred = bool;
using s8 = int8_t;
using s16 = int16_t;
using s32 = int32_t;
using s64 = int64_t;
using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using f32 = float;
using f64 = double;

template <typename T>
constexpr u32 kBits = 8 * sizeof(T);

template <typename To, typename From>
[[gnu::always_inline]] inline To bits(From x) {
  return __builtin_bit_cast(To, x);
}

// Memory.

template <typename T>
T argument(u64 word) {
  T value;
  __builtin_memcpy(&value, &word, sizeof value);
  return value;
}

[[gnu::always_inline]] inline char* in_global(u64 address, u32 bytes, Use use) {
  if (running.checker) check_access(Space::kGlobal, address, bytes, use);
  return reinterpret_cast<char*>(address);
}

[[gnu::always_inline]] inline char* in_shared(u32 address, u32 bytes, Use use) {
  if (running.checker) check_access(Space::kShared, address, bytes, use);
  return running.shared_memory + address;
}

// Arithmetic.

template <typename T>
T divisor(T x) {
  if (x == 0) die("a kernel divided an integer by zero");
  return x;
}

template <typename T>
T high_product(T a, T b) {
  using Wide = std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>;
  return Wide(a) * Wide(b) >> kBits<T>;
}

template <typename T>
T negated(T x) {
  if constexpr (std::is_integral_v<T>) return 0 - u64(x);
  return -x;
}

template <typename T>
T magnitude(T x) {
  return std::signbit(x) ? negated(x) : x;
}

// These two prefer a number to a NaN, and take -0 to be less than +0.
template <typename T>
T lesser(T a, T b) {
  return b != b || a < b || (a == b && std::signbit(a)) ? a : b;
}

template <typename T>
T greater(T a, T b) {
  return b != b || a > b || (a == b && std::signbit(b)) ? a : b;
}

// Converts a float that is whole. What a NaN becomes depends on the types and on the GPU.
template <typename To, typename From>
To saturated(From x) {
  using Limits = std::numeric_limits<To>;
  if (x != x) die("a kernel converted a NaN to an integer");
  return x <= From(Limits::min()) ? Limits::min() : x >= From(Limits::max()) ? Limits::max() : To(x);
}

// Bits.

inline pred inverted(pred x) { return !x; }

template <typename T>
T inverted(T x) {
  return ~x;
}

template <typename T>
T shifted_left(T x, u32 count) {
  return count < kBits<T> ? u64(x) << count : 0;
}

template <typename T>
T shifted_right(T x, u32 count) {
  return count < kBits<T> ? x >> count : x >> (kBits<T> - 1) >> 1;
}

template <typename T>
u32 leading_zeros(T x) {
  return x ? __builtin_clzll(x) - (64 - kBits<T>) : kBits<T>;
}

template <typename T>
T reversed_bits(T x) {
  T y = 0;
  for (u32 i = 0; i < kBits<T>; i++) y = y << 1 | (x >> i & 1);
  return y;
}

template <typename T>
T extracted_field(T x, u8 first, u8 length) {
  if (length == 0) return 0;
  if (first + length >= kBits<T>) return shifted_right(x, first);
  return shifted_right(shifted_left(x, kBits<T> - first - length), kBits<T> - length);
}

template <typename T>
T with_field(T field, T x, u8 first, u8 length) {
  const T mask = shifted_left(T(shifted_left(T(1), length) - 1), first);
  return (x & ~mask) | (shifted_left(field, first) & mask);
}

// Warps.

enum class Shuffle { up, down, bfly, idx };

struct Shuffled {
  u32 value;
  pred in_range;
};

// control has the last lane of a segment in bits 0 to 4, and the mask of segments in bits 8 to 12.
inline Shuffled shuffle(Shuffle mode, u32 value, u32 offset, u32 control, u32 lanes) {
  const int lane = running.thread % kWarpSize, by = offset & 31, segments = control >> 8 & 31;
  const int start = lane & segments, bound = start | (control & 31 & ~segments);
  const int source = mode == Shuffle::up     ? lane - by
                     : mode == Shuffle::down ? lane + by
                     : mode == Shuffle::bfly ? lane ^ by
                                             : start | (by & ~segments);
  const bool in_range = mode == Shuffle::up ? source >= bound : source <= bound;
  return {exchange(value, lanes)[in_range ? source : lane], in_range};
}

inline u32 ballot(pred vote, u32 lanes) {
  const u32* votes = exchange(vote, lanes);
  u32 all = 0;
  for (u32 lane = 0; lane < kWarpSize; lane++) all |= votes[lane] << lane;
  return all;
}

}  // namespace standin
