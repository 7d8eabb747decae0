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

// An index of three digits, each with a stride. So an image's patches are a matrix, with no copy.
struct Axis {
    int64_t sizes[3], strides[3];

    bool is_plain() const { return sizes[0] * sizes[1] == 1; }
    bool has_vectors() const { return strides[2] == 1 && (is_plain() || sizes[2] % WIDTH == 0); }

    void list_offsets(int64_t* offsets, int64_t first, int count) const {
        for (int done = 0; done < count;) {
            int64_t run = (first + done) / sizes[2], digit = (first + done) % sizes[2];
            int64_t start = run / sizes[1] * strides[0] + run % sizes[1] * strides[1];
            int length = count - done < sizes[2] - digit ? count - done : sizes[2] - digit;
            for (int i = 0; i < length; i++) offsets[done + i] = start + (digit + i) * strides[2];
            done += length;
        }
    }
};

struct Layout {
    int64_t member;
    Axis rows, columns;
};

enum Addend : int64_t { NOTHING, BIAS, OUT };

// out = left @ right + addend, for each member, and 0 wherever the gate is not positive. A gate
// that is `out` itself is a ReLU, and any other is laid out like it. The columns of `out` have
// vectors, and the bias is one contiguous row.
struct Product {
    const float *left, *right, *bias;
    float* out;
    const float* gate;
    Layout left_by, right_by, out_by;
    int64_t members, rows, columns, depth, bias_by;
    Addend addend;
    int64_t has_gate;
};

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

static void prefetch(const float* line) { __builtin_prefetch(line, 0, 2); }

__attribute__((noinline)) static void copy_some(float* to, const float* from, int count) {
    for (int i = 0; i < WIDTH; i++)
        if (i < count) to[i] = from[i];
}

static inline Vector load(const float* from, int count) {
    if (count >= WIDTH) return *(const Vector*)from;
    Vector part = {};
    copy_some((float*)&part, from, count);
    return part;
}

static inline void store(float* to, Vector value, int count) {
    if (count >= WIDTH) *(Vector*)to = value;
    else copy_some(to, (float*)&value, count);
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

// Where a panel lies in the right factor. Past the last one, it has no depth.
struct Source {
    int depth, columns;
    int64_t depths[DEPTH], starts[PANEL];

    void move_to(const Product& p, int64_t k, int64_t j) {
        depth = least(DEPTH, p.depth - k);
        columns = least(PANEL, p.columns - j);
        if (!j) p.right_by.rows.list_offsets(depths, k, depth);
        p.right_by.columns.list_offsets(starts, j, columns);
    }
};

// Some rows of one member's product.
class Block {
  public:
    Block(const Product& p, int64_t member, int64_t first, int rows) : p(p), rows(rows) {
        left = p.left + member * p.left_by.member;
        right = p.right + member * p.right_by.member;
        out = p.out + member * p.out_by.member;
        gate = p.gate + member * p.out_by.member;
        p.left_by.rows.list_offsets(left_rows, first, rows);
        p.out_by.rows.list_offsets(out_rows, first, rows);
        next.move_to(p, 0, 0);
        for (int64_t k = 0; k < p.depth; k += DEPTH) {
            depth = next.depth;
            addend = k ? OUT : p.addend;
            has_gate = p.has_gate && k + depth == p.depth;
            p.left_by.columns.list_offsets(left_depths, k, depth);
            for (int64_t j = 0; j < p.columns; j += PANEL) {
                columns = next.columns;
                bias = p.bias + member * p.bias_by + j;
                p.out_by.columns.list_offsets(out_columns, j, columns);
                pack();
                if (j + PANEL < p.columns) next.move_to(p, k, j + PANEL);
                else next.move_to(p, k + depth, 0);
                multiply_panel();
            }
        }
    }

  private:
    const Product& p;
    const float *left, *right, *bias, *gate;
    float* out;
    int rows, depth, columns;
    Addend addend;
    bool has_gate;
    int64_t left_rows[BLOCK], out_rows[BLOCK], left_depths[DEPTH], out_columns[PANEL];
    Source next;
    alignas(64) Vector panel[DEPTH][VECTORS];

    // Makes the next panel this one. It fills the last vector of each row with zeros.
    void pack() {
        if (p.right_by.columns.has_vectors()) {
            for (int k = 0; k < depth; k++) {
                const float* row = right + next.depths[k];
                for (int j = 0; j < columns; j += WIDTH)
                    panel[k][j / WIDTH] = load(row + next.starts[j], columns - j);
            }
            return;
        }
        bool has_vectors = p.right_by.rows.has_vectors();
        for (int j = 0; j < columns; j += WIDTH)
            for (int k = 0; k < depth; k += WIDTH) {
                Vector square[WIDTH] = {};
                for (int i = 0; i < least(WIDTH, columns - j); i++) {
                    const float* column = right + next.starts[j + i];
                    if (has_vectors) square[i] = load(column + next.depths[k], depth - k);
                    else
                        for (int d = 0; d < least(WIDTH, depth - k); d++)
                            ((float*)square)[d * WIDTH + i] = column[next.depths[k + d]];
                }
                if (has_vectors) transpose(square);
                for (int d = 0; d < WIDTH; d++) panel[k + d][j / WIDTH] = square[d];
            }
    }

    // Fetches one of so many equal shares of the next panel.
    void prefetch_panel(int share, int shares) {
        if (p.right_by.columns.has_vectors())
            for (int k = share; k < next.depth; k += shares)
                for (int j = 0; j < next.columns; j += LINE)
                    prefetch(right + next.depths[k] + next.starts[j]);
        else
            for (int j = share; j < next.columns; j += shares)
                for (int k = 0; k < next.depth; k += LINE)
                    prefetch(right + next.depths[k] + next.starts[j]);
    }

    // With as few vectors as hold its columns.
    template <int COUNT = VECTORS> void multiply_panel() {
        if constexpr (COUNT > 1)
            if (columns <= (COUNT - 1) * WIDTH) return multiply_panel<COUNT - 1>();
        for (int first = 0; first < rows; first += ROWS) {
            if (next.depth) prefetch_panel(first / ROWS, (rows + ROWS - 1) / ROWS);
            multiply_tile<COUNT>(first);
        }
    }

    template <int COUNT> __attribute__((noinline)) void multiply_tile(int first) {
        const float* row[ROWS];
        for (int i = 0; i < ROWS; i++) {
            // Past the last row it repeats that one, so that one loop serves every tile.
            int own = least(first + i, rows - 1);
            row[i] = left + left_rows[own];
            for (int j = 0; j < COUNT * WIDTH; j += LINE) {
                prefetch(out + out_rows[own] + out_columns[j]);
                if (has_gate && gate != out) prefetch(gate + out_rows[own] + out_columns[j]);
            }
        }
        int64_t down = p.left_by.rows.strides[2], along = p.left_by.columns.strides[2];
        const float* ahead = row[0] + (down == 1 ? LINE : ROWS * down);
        const int64_t ahead_by = down == 1 ? along : ROWS;
        Vector sums[ROWS][COUNT] = {};
#pragma GCC unroll 2
        for (int k = 0; k < depth; k++) {
            prefetch(ahead + k * ahead_by);
            for (int i = 0; i < ROWS; i++)
                for (int j = 0; j < COUNT; j++) sums[i][j] += row[i][left_depths[k]] * panel[k][j];
        }
        if (first + ROWS <= rows && columns == COUNT * WIDTH) return finish<COUNT>(sums, first);
        Vector edge[ROWS][COUNT];
#pragma GCC unroll 24
        for (int n = 0; n < ROWS * COUNT; n++)
            edge[n / COUNT][n % COUNT] = sums[n / COUNT][n % COUNT];
        for (int i = 0; i < least(ROWS, rows - first); i++)
            for (int j = 0; j < columns; j += WIDTH)
                finish(edge[i][j / WIDTH], out_rows[first + i] + out_columns[j], j, columns - j);
    }

    template <int COUNT>
    __attribute__((always_inline)) void finish(const Vector (&sums)[ROWS][COUNT], int first) {
#pragma GCC unroll 24
        for (int n = 0; n < ROWS * COUNT; n++) {
            int i = n / COUNT, j = n % COUNT * WIDTH;
            finish(sums[i][n % COUNT], out_rows[first + i] + out_columns[j], j, WIDTH);
        }
    }

    __attribute__((always_inline)) void finish(Vector sum, int64_t at, int column, int count) {
        if (addend) sum += load(addend == OUT ? out + at : bias + column, count);
        if (has_gate) sum = (gate == out ? sum : load(gate + at, count)) <= 0 ? Vector{} : sum;
        store(out + at, sum, count);
    }
};

// The parts share the members' rows in whole tiles. Rows that add to `out` may overlap there, so
// then they share whole members.
extern "C" int product(const Product* p, int64_t part, int64_t parts) {
    int64_t height = (p->rows + ROWS - 1) / ROWS * ROWS, unit = p->addend == OUT ? height : ROWS;
    int64_t units = p->members * height / unit;
    int64_t row = units * part / parts * unit, end = units * (part + 1) / parts * unit;
    while (row < end) {
        int64_t first = row % height, count = least(least(end - row, height - first), BLOCK);
        Block(*p, row / height, first, least(count, p->rows - first));
        row += count;
    }
    return 0;
}
