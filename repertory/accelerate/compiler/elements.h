// What the generated loops do to single elements. Nothing here branches or calls the maths library,
// so that loops become vector instructions. NaN and infinity behave as in torch.

#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))
#define INFINITE __builtin_inff()
#define NOT_A_NUMBER __builtin_nanf("")

enum Bool : uint8_t {};
enum BFloat16 : uint16_t {};

template <class To, class From> INLINE To same_bits(From x) {
    To y;
    __builtin_memcpy(&y, &x, sizeof y);
    return y;
}

INLINE uint32_t bits(float x) { return same_bits<uint32_t>(x); }
INLINE float from_bits(uint32_t x) { return same_bits<float>(x); }

template <class T, class Stored> INLINE T get(Stored x) { return T(x); }
template <class T> INLINE T get(BFloat16 x) { return T(from_bits(uint32_t(x) << 16)); }

template <class Stored, class T> INLINE void put(Stored& to, T x) { to = Stored(x); }
template <class T> INLINE void put(uint8_t& to, T x) { to = uint8_t(int64_t(x)); }
template <class T> INLINE void put(Bool& to, T x) { to = Bool(x != 0); }
template <class T> INLINE void put(BFloat16& to, T x) {
    uint32_t whole = bits(x), to_even = whole + 0x7fff + (whole >> 16 & 1);
    to = BFloat16(x == x ? to_even >> 16 : 0x7fc0);
}

// By a mask, since compilers make branches of `?:` that they then cannot vectorise.
INLINE float choose(bool condition, float yes, float no) {
    uint32_t mask = -uint32_t(condition);
    return from_bits((bits(yes) & mask) | (bits(no) & ~mask));
}

INLINE int64_t choose(bool condition, int64_t yes, int64_t no) { return condition ? yes : no; }
template <class T> INLINE T maximum(T a, T b) { return choose((a > b) | (a != a), a, b); }
template <class T> INLINE T minimum(T a, T b) { return choose((a < b) | (a != a), a, b); }
template <class T> INLINE bool is_above(T a, T b) { return (a > b) | ((a != a) & (b == b)); }
template <class T> INLINE T sign(T x) { return T(x > 0) - T(x < 0); }
INLINE int64_t absolute(int64_t x) { return x < 0 ? -x : x; }
INLINE float absolute(float x) { return __builtin_fabsf(x); }
INLINE float root(float x) { return __builtin_sqrtf(x); }

INLINE float lerp(float from, float to, float weight) {
    return choose(weight < 0.5f, from + weight * (to - from), to - (1 - weight) * (to - from));
}

// Keeps the `count` greatest values so far in order, in arrays with room for one more.
INLINE void insert(float value, int64_t index, float* values, int64_t* indices, int64_t count) {
    int64_t at = minimum(index, count);
    for (; at && is_above(value, values[at - 1]); at--)
        values[at] = values[at - 1], indices[at] = indices[at - 1];
    values[at] = value, indices[at] = index;
}

INLINE int64_t checked(int64_t index, int64_t size, int& fault) {
    bool is_inside = index >= 0 && index < size;
    fault |= !is_inside;
    return is_inside ? index : 0;
}

INLINE int64_t wrapped(int64_t index, int64_t size, int& fault) {
    return checked(index < 0 ? index + size : index, size, fault);
}

// e^x is 2^n (1 + rest), by Taylor's series within ±log(2) / 2.
struct Exponential {
    int32_t n;
    float rest;
};

INLINE Exponential exponential(float x) {
    const float rounding = 0x1.8p23f;  // Adding it leaves a whole number in the lowest bits.
    float shifted = x * 1.44269504f + rounding, n = shifted - rounding;
    float r = x - n * 0x1.62e4p-1f - n * 0x1.7f7d1cp-20f;
    float series = 1 / 24.f + r * (1 / 120.f + r * (1 / 720.f + r * (1 / 5040.f)));
    series = r + r * r * (1 / 2.f + r * (1 / 6.f + r * series));
    return {int32_t(bits(shifted) - bits(rounding)), series};
}

INLINE float two_to(int32_t n) { return from_bits(uint32_t(n + 127) << 23); }
INLINE float within(float x, float low, float high) { return minimum(maximum(x, low), high); }

INLINE float exp_of(float x) {
    auto [n, rest] = exponential(within(x, -105, 89));
    return (1 + rest) * two_to(n >> 1) * two_to(n - (n >> 1));
}

// For x up to 88.
INLINE float expm1_of(float x) {
    auto [n, rest] = exponential(within(x, -20, 88));
    return two_to(n) * rest + (two_to(n) - 1);
}

INLINE float tanh_of(float x) {
    float grown = expm1_of(2 * minimum(absolute(x), 10.f));
    return __builtin_copysignf(grown / (grown + 2), x);
}

INLINE float sigmoid_of(float x) { return 1 / (1 + exp_of(-x)); }

// x is 2^n m with m from √½ to √2, and log(m) is 2 artanh((m - 1) / (m + 1)).
INLINE float log_of(float x) {
    bool is_tiny = x < 0x1p-126f;
    uint32_t whole = bits(choose(is_tiny, x * 0x1p23f, x));
    int32_t n = int32_t(whole - bits(0.70710678f)) >> 23;
    float m = from_bits(whole - (uint32_t(n) << 23)), s = (m - 1) / (m + 1), z = s * s;
    float series = s * (2 + z * (2 / 3.f + z * (2 / 5.f + z * (2 / 7.f + z * (2 / 9.f)))));
    float usual = (n - choose(is_tiny, 23.f, 0.f)) * 0.69314718f + series;
    float special = choose(x == 0, -INFINITE, choose(x > 0, x, NOT_A_NUMBER));
    return choose((x > 0) & (x < INFINITE), usual, special);
}

// The quotient undoes the rounding of 1 + x.
INLINE float log1p_of(float x) {
    float sum = 1 + x;
    return choose((sum == 1) | (sum == INFINITE), x, log_of(sum) * (x / (sum - 1)));
}
