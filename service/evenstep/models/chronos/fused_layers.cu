// What lies between a transformer's matrix products. layers.py describes each kernel, and fused_layers.py the formats.
// Every thread moves four numbers at a time. No kernel uses atomics, or reads another series' rows.

#define KERNEL(name, ...) extern "C" __global__ void __launch_bounds__(THREADS) name(__VA_ARGS__)

typedef long long i64;
typedef unsigned short Half;
struct alignas(8) Half4 { Half x, y, z, w; };
#if SPLIT
typedef float Product;
#else
typedef Half Product;
#endif

constexpr int WARP = 32;
constexpr unsigned WHOLE_WARP = 0xffffffffu;
static_assert(THREADS == ROWS * WARP, "a warp for each row");

// In PTX, since NVRTC finds cuda_fp16.h only where a toolkit is installed.
__device__ inline Half narrow(float x) { Half h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x)); return h; }
__device__ inline float widen(Half h) { float x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h)); return x; }
__device__ inline Half4 narrow(float4 v) { return {narrow(v.x), narrow(v.y), narrow(v.z), narrow(v.w)}; }
__device__ inline float4 widen(Half4 v) { return {widen(v.x), widen(v.y), widen(v.z), widen(v.w)}; }

template <class F> __device__ inline float4 each(float4 v, F f) { return {f(v.x), f(v.y), f(v.z), f(v.w)}; }
__device__ inline float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }
__device__ inline float4 operator*(float4 v, float f) { return {v.x * f, v.y * f, v.z * f, v.w * f}; }
__device__ inline float total(float4 v) { return v.x + v.y + v.z + v.w; }
__device__ inline float add_dot(float sum, float4 a, float4 b) {
  return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
}

// Over each run of this many lanes. The whole warp must call it.
template <int lanes> __device__ inline float sum_over(float x) {
  for (int distance = lanes / 2; distance; distance /= 2) x += __shfl_xor_sync(WHOLE_WARP, x, distance);
  return x;
}

__device__ inline float4 load(const float* at) { return *(const float4*)at; }
__device__ inline float4 load(const Half* at) { return widen(*(const Half4*)at); }

__device__ inline void store(Half* operand, i64 row, int width, int column, float4 v) {
  Half* at = operand + row * width * (SPLIT ? 3 : 1) + column;
  Half4 near = narrow(v);
  // The small terms come first in the sum, where less of them is rounded away.
  *(Half4*)at = SPLIT ? narrow(v + widen(near) * -1) : near;
  if (SPLIT) *(Half4*)(at + width) = *(Half4*)(at + 2 * width) = near;
}

__device__ inline float4 known(float4 v) { return each(v, [](float x) { return isnan(x) ? 0.f : 1.f; }); }
__device__ inline float4 centred(float4 v, float mean) {
  return each(v, [=](float x) { return isnan(x) ? 0.f : x - mean; });
}

KERNEL(patches, const float* cells, i64 rows, i64 width, i64 length, bool arcsinh, i64 time_scale, Half* out,
       bool* out_visible, float* out_means, float* out_deviations) {
  i64 row = (i64)blockIdx.x * ROWS + threadIdx.x / WARP;
  int lane = threadIdx.x % WARP;
  if (row >= rows) return;
  cells += row * width;
  float count = 0, sum = 0, squares = 0;
  for (int at = 4 * lane; at < length; at += 4 * WARP) {
    count += total(known(load(cells + at)));
    sum += total(centred(load(cells + at), 0));
  }
  count = sum_over<WARP>(count);
  float mean = sum_over<WARP>(sum) / fmaxf(count, 1);
  for (int at = 4 * lane; at < length; at += 4 * WARP) {
    float4 v = centred(load(cells + at), mean);
    squares = add_dot(squares, v, v);
  }
  squares = sum_over<WARP>(squares);
  float deviation = count == 0 ? 1 : squares == 0 ? LEAST_DEVIATION : sqrtf(squares / count);
  if (lane == 0) {
    out_means[row] = mean;
    out_deviations[row] = deviation;
  }

  int tokens = width / PATCH + 1, separator = length / PATCH;
  int values_at = time_scale ? PATCH : 0, features = values_at + 2 * PATCH;
  for (int token = lane; token < tokens; token += WARP) {
    i64 out_row = row * tokens + token;
    bool visible = token >= separator;
    for (int column = 0; column < PATCH; column += 4) {
      int at = (token - (token >= separator)) * PATCH + column;
      float4 v = load(cells + at);
      float time = at - length;
      if (time_scale)
        store(out, out_row, features, column, float4{time, time + 1, time + 2, time + 3} * (1.f / time_scale));
      float4 values = centred(v, mean) * (1 / deviation);
      if (arcsinh) values = each(values, [](float x) { return asinhf(x); });
      store(out, out_row, features, values_at + column, values);
      store(out, out_row, features, values_at + PATCH + column, known(v));
      visible |= total(known(v)) > 0;
    }
    out_visible[out_row] = visible;
  }
}

KERNEL(normalize, const float* tokens, i64 rows, i64 width, double epsilon, Half* out) {
  i64 row = (i64)blockIdx.x * ROWS + threadIdx.x / WARP;
  int first = 4 * (threadIdx.x % WARP);
  if (row >= rows) return;
  tokens += row * width;
  float squares = 0;
  for (int at = first; at < width; at += 4 * WARP) squares = add_dot(squares, load(tokens + at), load(tokens + at));
  float scale = rsqrtf(sum_over<WARP>(squares) / width + (float)epsilon);
  for (int at = first; at < width; at += 4 * WARP) store(out, row, width, at, load(tokens + at) * scale);
}

KERNEL(activate, const Product* __restrict__ product, const float* __restrict__ bias, i64 width,
       Half* __restrict__ out) {
#pragma unroll 2
  for (int at = 4 * threadIdx.x; at < width; at += 4 * THREADS) {
    float4 v = load(product + blockIdx.x * width + at);
    if (bias) v = v + load(bias + at);
    store(out, blockIdx.x, width, at, each(v, [](float x) { return x < 0 ? 0.f : x; }));
  }
}

constexpr int LANES = THREADS / QUERIES;  // that share a query
constexpr int VECTORS = HEAD / 4;         // in a head
constexpr int OWN = VECTORS / LANES;      // of those, for each lane
constexpr int KEYS = 32;                  // in shared memory at a time
constexpr int STEP = 8;                   // keys between two updates of the softmax

__device__ inline float4 rotated(float4 v, const float* rotations, int position, int vector) {
  if (!rotations) return v;
  float4 r = load(rotations + position * HEAD + 4 * vector);
  return {v.x * r.x - v.y * r.y, v.y * r.x + v.x * r.y, v.z * r.z - v.w * r.w, v.w * r.z + v.z * r.w};
}

// A block takes one head of some queries of one sequence, and keeps a running softmax over the keys.
// A sequence's tokens are `inner` rows apart. A token's values follow its keys.
KERNEL(attend, const Product* __restrict__ queries, i64 query_stride, const Product* __restrict__ keys, i64 key_stride,
       const bool* __restrict__ visible, const float* __restrict__ bias, i64 bias_size,
       const float* __restrict__ rotations, i64 query_count, i64 key_count, i64 inner, i64 heads, Half* out) {
  __shared__ float4 shared_keys[KEYS][VECTORS], shared_values[KEYS][VECTORS];
  __shared__ bool shared_visible[KEYS];
  unsigned tiles = (query_count + QUERIES - 1) / QUERIES;
  unsigned head = blockIdx.x % (unsigned)heads, tile = blockIdx.x / (unsigned)heads;
  unsigned sequence = tile / tiles;
  auto row_of = [&](int position, i64 count) {
    return (sequence / (unsigned)inner * count + position) * inner + sequence % (unsigned)inner;
  };
  int lane = threadIdx.x % LANES;
  int wanted = tile % tiles * QUERIES + threadIdx.x / LANES;
  bool warp_has_queries = wanted - (int)threadIdx.x % WARP / LANES < query_count;
  int query = min(wanted, (int)query_count - 1);
  i64 row = row_of(query, query_count);

  float4 q[OWN], sums[OWN] = {};
  for (int i = 0; i < OWN; ++i) {
    int vector = i * LANES + lane;
    q[i] = rotated(load(queries + row * query_stride + head * HEAD + 4 * vector), rotations, query, vector);
  }
  float highest = HIDDEN_SCORE, weight = 0;

  for (int first = 0; first < key_count; first += KEYS) {
    __syncthreads();  // the previous keys have been read
#pragma unroll
    for (int pass = 0; pass < KEYS * VECTORS / THREADS; ++pass) {
      int key = (pass * THREADS + threadIdx.x) / VECTORS, vector = threadIdx.x % VECTORS;
      int position = min(first + key, (int)key_count - 1);
      i64 key_row = row_of(position, key_count);
      const Product* at = keys + key_row * key_stride + head * HEAD + 4 * vector;
      shared_keys[key][vector] = rotated(load(at), rotations, position, vector);
      shared_values[key][vector] = load(at + heads * HEAD);
      if (vector == 0) shared_visible[key] = visible[key_row] && first + key < key_count;
    }
    __syncthreads();
    for (int key = 0; warp_has_queries && key < KEYS && first + key < key_count; key += STEP) {
      // Each lane starts some of the scores from their bias.
      float starts[STEP / LANES], scores[STEP], before = highest;
      for (int j = 0; j < STEP / LANES; ++j) {
        int own = key + j * LANES + lane;
        if (!shared_visible[own]) starts[j] = HIDDEN_SCORE;
        else starts[j] = bias ? bias[(head * bias_size + query) * bias_size + first + own] : 0;
      }
#pragma unroll
      for (int j = 0; j < STEP; ++j) {
        float score = j % LANES == lane ? starts[j / LANES] : 0;
        for (int i = 0; i < OWN; ++i) score = add_dot(score, q[i], shared_keys[key + j][i * LANES + lane]);
        scores[j] = sum_over<LANES>(score);
        highest = fmaxf(highest, scores[j]);
      }
      float kept = __expf(before - highest);
      weight *= kept;
      for (int i = 0; i < OWN; ++i) sums[i] = sums[i] * kept;
#pragma unroll
      for (int j = 0; j < STEP; ++j) {
        float share = __expf(scores[j] - highest);
        weight += share;
        for (int i = 0; i < OWN; ++i) sums[i] = sums[i] + shared_values[key + j][i * LANES + lane] * share;
      }
    }
  }
  if (wanted != query) return;
  for (int i = 0; i < OWN; ++i)
    store(out, row, heads * HEAD, head * HEAD + 4 * (i * LANES + lane), sums[i] * (1 / weight));
}
