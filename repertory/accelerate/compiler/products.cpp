// Matrix products of float32, in the manner of Goto and van de Geijn (2008).
//
// A panel of the right factor is copied to contiguous memory, and each tile of the result is summed
// in registers. An update's tensors do not all fit a core's caches, so what the next tile and the
// next panel need is fetched while this one is multiplied.

#include <stdint.h>
#include <string.h>

// Floats in a vector, and vectors in a tile's row.
#if defined(__AVX512F__)
constexpr int WIDTH = 16, VECTORS = 4;
#elif defined(__AVX__)
constexpr int WIDTH = 8, VECTORS = 2;
#elif defined(__aarch64__)
constexpr int WIDTH = 4, VECTORS = 4;
#else
constexpr int WIDTH = 4, VECTORS = 2;
#endif
constexpr int ROWS = 6, PANEL = VECTORS * WIDTH, DEPTH = 256, BLOCK = 44 * ROWS, LINE = 16;

typedef float Vector __attribute__((vector_size(4 * WIDTH), aligned(4), may_alias));

struct Strides {
    int64_t member, row, column;
};

// out = left @ right + bias, for each member, and 0 wherever the gate is not positive. A gate that
// is `out` itself is a ReLU, and any other is laid out like it. The factors are contiguous along
// their rows or their columns, and the others along their rows.
struct Product {
    const float *left, *right, *bias;
    float* out;
    const float* gate;
    Strides left_by, right_by, bias_by, out_by;
    int64_t members, rows, columns, depth, has_bias, has_gate;
};

// A part of a product, with its pointers moved to its first element.
struct Tile {
    const float *left, *addend, *gate;
    float* out;
    int64_t addend_by, rows, columns, depth;
};

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

static void prefetch(const float* line) { __builtin_prefetch(line, 0, 2); }

__attribute__((noinline)) static void copy_some(float* to, const float* from, int64_t count) {
    for (int i = 0; i < WIDTH; i++)
        if (i < count) to[i] = from[i];
}

static Vector load(const float* from, int64_t count) {
    if (count >= WIDTH) return *(const Vector*)from;
    Vector part = {};
    copy_some((float*)&part, from, count);
    return part;
}

// Transposes a square by perfect shuffles, which compilers turn into vector instructions.
static void transpose(Vector* square) {
    for (int stage = 1; stage < WIDTH; stage *= 2) {
        float mixed[WIDTH * WIDTH];
        const float* flat = (const float*)square;
        for (int i = 0; i < WIDTH * WIDTH / 2; i++) {
            mixed[2 * i] = flat[i];
            mixed[2 * i + 1] = flat[i + WIDTH * WIDTH / 2];
        }
        memcpy(square, mixed, sizeof mixed);
    }
}

// Copies the columns that a tile needs, and fills its last vector with zeros.
static void pack(Vector* panel, const float* from, Strides by, const Tile& tile) {
    if (by.column == 1) {
        for (int64_t k = 0; k < tile.depth; k++)
            for (int j = 0; j < tile.columns; j += WIDTH)
                panel[k * VECTORS + j / WIDTH] = load(from + k * by.row + j, tile.columns - j);
        return;
    }
    for (int j = 0; j < tile.columns; j += WIDTH)
        for (int64_t k = 0; k < tile.depth; k += WIDTH) {
            Vector square[WIDTH] = {};
            for (int i = 0; i < least(WIDTH, tile.columns - j); i++)
                square[i] = load(from + (j + i) * by.column + k, tile.depth - k);
            transpose(square);
            for (int i = 0; i < WIDTH; i++) panel[(k + i) * VECTORS + j / WIDTH] = square[i];
        }
}

// Fetches one of `shares` equal shares of what `pack` will read.
static void prefetch_panel(const float* from, Strides by, int64_t depth, int share, int shares) {
    bool is_by_rows = by.column == 1;
    int runs = is_by_rows ? depth : PANEL, length = is_by_rows ? PANEL : depth;
    for (int run = share; run < runs; run += shares)
        for (int at = 0; at < length; at += LINE)
            prefetch(from + run * (is_by_rows ? by.row : by.column) + at);
}

__attribute__((noinline)) static void store_edge(const Product& p, const Tile& tile, float* sums) {
    for (int i = 0; i < least(ROWS, tile.rows); i++)
        for (int j = 0; j < tile.columns; j++) {
            float sum = sums[i * PANEL + j] + (tile.addend ? tile.addend[i * tile.addend_by + j] : 0);
            int64_t at = i * p.out_by.row + j;
            float gate = !tile.gate ? 1 : tile.gate == tile.out ? sum : tile.gate[at];
            tile.out[at] = gate <= 0 ? 0 : sum;
        }
}

template <int COUNT>
static void multiply(const Product& p, const Tile tile, const Vector* panel) {
    const Strides by = p.left_by;
    const int64_t out_by = p.out_by.row;
    const float* left[ROWS];
    for (int i = 0; i < ROWS; i++) {
        // Past the last row it repeats that one, so that one loop serves every tile.
        left[i] = tile.left + least(i, tile.rows - 1) * by.row;
        for (int j = 0; j < COUNT * WIDTH; j += LINE) {
            prefetch(tile.out + i * out_by + j);
            if (tile.gate && tile.gate != tile.out) prefetch(tile.gate + i * out_by + j);
        }
    }
    const float* next = tile.left + (by.column == 1 ? ROWS * by.row : LINE);
    const int64_t next_by = by.column == 1 ? ROWS : by.column;
    Vector sums[ROWS][COUNT] = {};
#pragma GCC unroll 2
    for (int64_t k = 0; k < tile.depth; k++) {
        prefetch(next + k * next_by);
        for (int i = 0; i < ROWS; i++)
            for (int j = 0; j < COUNT; j++)
                sums[i][j] += left[i][k * by.column] * panel[k * VECTORS + j];
    }
    bool is_edge = tile.rows < ROWS || tile.columns < COUNT * WIDTH;
    Vector edge[ROWS][VECTORS];
#pragma GCC unroll 6
    for (int i = 0; i < ROWS; i++)
#pragma GCC unroll 4
        for (int j = 0; j < COUNT; j++) {
            Vector sum = sums[i][j];
            int64_t at = i * out_by + j * WIDTH;
            if (is_edge) {
                edge[i][j] = sum;
                continue;
            }
            if (tile.addend) sum += *(const Vector*)(tile.addend + i * tile.addend_by + j * WIDTH);
            if (tile.gate) {
                Vector gate = tile.gate == tile.out ? sum : *(const Vector*)(tile.gate + at);
                sum = gate <= 0 ? Vector{} : sum;
            }
            *(Vector*)(tile.out + at) = sum;
        }
    if (is_edge) store_edge(p, tile, (float*)edge);
}

// With as few vectors as hold the tile's columns.
template <int COUNT = VECTORS>
static void multiply_tile(const Product& p, const Tile& tile, const Vector* panel) {
    if constexpr (COUNT > 1)
        if (tile.columns <= (COUNT - 1) * WIDTH) return multiply_tile<COUNT - 1>(p, tile, panel);
    multiply<COUNT>(p, tile, panel);
}

static void multiply_rows(const Product& p, int64_t member, int64_t first, int64_t end) {
    alignas(64) Vector panel[DEPTH * VECTORS];
    const int tiles = (end - first + ROWS - 1) / ROWS;
    for (int64_t k = 0; k < p.depth; k += DEPTH)
        for (int64_t j = 0; j < p.columns; j += PANEL) {
            Tile tile;
            tile.depth = least(DEPTH, p.depth - k);
            tile.columns = least(PANEL, p.columns - j);
            tile.addend_by = k ? p.out_by.row : p.bias_by.row;
            const float* right = p.right + member * p.right_by.member;
            right += k * p.right_by.row + j * p.right_by.column;
            pack(panel, right, p.right_by, tile);
            for (int number = 0; number < tiles; number++) {
                int64_t i = first + number * ROWS, at = member * p.out_by.member + i * p.out_by.row + j;
                const float* bias = p.bias + member * p.bias_by.member + i * p.bias_by.row + j;
                tile.rows = end - i;
                tile.left = p.left + member * p.left_by.member;
                tile.left += i * p.left_by.row + k * p.left_by.column;
                tile.out = p.out + at;
                tile.addend = k ? tile.out : p.has_bias ? bias : nullptr;
                tile.gate = p.has_gate && k + DEPTH >= p.depth ? p.gate + at : nullptr;
                if (j + PANEL < p.columns) {
                    const float* next = right + PANEL * p.right_by.column;
                    prefetch_panel(next, p.right_by, tile.depth, number, tiles);
                }
                multiply_tile(p, tile, panel);
            }
        }
}

// The parts share the members' rows, in whole tiles.
extern "C" int product(const Product* p, int64_t part, int64_t parts) {
    int64_t height = (p->rows + ROWS - 1) / ROWS * ROWS, tiles = p->members * height / ROWS;
    int64_t row = tiles * part / parts * ROWS, end = tiles * (part + 1) / parts * ROWS;
    while (row < end) {
        int64_t first = row % height, count = least(least(end - row, height - first), BLOCK);
        multiply_rows(*p, row / height, first, least(first + count, p->rows));
        row += count;
    }
    return 0;
}
