// The part of a product's result that one workgroup makes: kernels/products.cpp.
//
// `rows` has a row for each pair of matrices. Along it run the rows of the result, of x and of w,
// which are views 0, 1 and 2. A launch may cover only a part of K, and then hands its sums on.
#include "products/routes.glsl"

PARAMETERS {
  Rows rows;
  Blocks blocks;
  int64_t columns, row_tiles, column_tiles;
  int64_t x_step, w_step;  // along K
  uint64_t earlier_sums;   // in f32 and laid out as the result, if any
  uint64_t bias;
  int64_t bias_step;
  uint64_t batches, places;  // of a `moe_linear`
  int64_t expert_stride;
  uint depth, result_dtype, bias_dtype;
};

#include "locate.glsl"

struct Tile {
  int64_t first_row, first_column;
  uint rows, columns, depth;
  Places places;
  bool is_bad;
} tile;

bool is_routed() { return batches != 0; }

// Tiles that share weights run together. False if there is nothing to do.
bool find_tile(uint most_rows, uint most_columns) {
  const int64_t strip = quotient(group_index(), row_tiles);
  const int64_t matrix = quotient(strip, column_tiles);
  tile.first_row = (group_index() - strip * row_tiles) * most_rows;
  tile.first_column = (strip - matrix * column_tiles) * most_columns;
  tile.rows = uint(min(rows.width - tile.first_row, most_rows));
  tile.columns = uint(min(columns - tile.first_column, most_columns));
  tile.is_bad = false;
  locate(is_routed() ? 0l : matrix);
  if (is_routed()) {
    const Batch batch = BatchAt(batches + 16 * matrix).batch;
    tile.places = Places(places + 16 * most_rows * matrix);
    tile.rows = uint(batch.rows);
    tile.is_bad = batch.expert < 0;
    lines[2].first += batch.expert * expert_stride;
  }
  tile.depth = tile.is_bad ? 0 : depth;
  return tile.rows > 0;
}

// These two repeat the tile's last row in place of those that it lacks.
int64_t x_start(uint row) {
  row = min(row, tile.rows - 1);
  return lines[1].first +
         (is_routed() ? tile.places.of_row[row].start : (tile.first_row + row) * lines[1].step);
}

int64_t w_start(uint column) {
  return lines[2].first + (tile.first_column + min(column, tile.columns - 1)) * lines[2].step;
}

int64_t result_element(uint row, uint column) {
  const int64_t result_row = is_routed() ? tile.places.of_row[row].slot : tile.first_row + row;
  return lines[0].first + result_row * columns + tile.first_column + column;
}

// The dtypes of the bias and the result are parameters, which saves making many pipelines.
float bias_of(uint column) {
  const int64_t index = (tile.first_column + column) * bias_step;
  if (bias_dtype == F32) {
    return uintBitsToFloat(Bytes4(bias + 4 * index).value);
  }
  const Bits bits = Bits(uint(Bytes2(bias + 2 * index).value));
  return (bias_dtype == F16 ? to_floats(bits, F16) : to_floats(bits, BF16)).x;
}

Bits result_halves(vec4 sums) {
  return result_dtype == F16 ? narrowed(sums, F16) : narrowed(sums, BF16);
}

void finish(uint row, uint column, float sum) {
  if (row >= tile.rows || column >= tile.columns) {
    return;
  }
  const int64_t at = result_element(row, column);
  if (earlier_sums != 0) {
    sum += uintBitsToFloat(Bytes4(earlier_sums + 4 * at).value);
  }
  if (bias != 0) {
    sum += bias_of(column);
  }
  if (result_dtype == F32) {
    Bytes4(lines[0].base + 4 * at).value = floatBitsToUint(sum);
  } else {
    Bytes2(lines[0].base + 2 * at).value = uint16_t(uint(result_halves(vec4(sum)).x));
  }
}

// From a column that is a multiple of 4.
void finish_four(uint row, uint column, vec4 sums) {
  if ((columns & 3) != 0 || (lines[0].base & 15) != 0 || earlier_sums != 0) {
    [[dont_unroll]] for (uint at = 0; at < 4; ++at) { finish(row, column + at, sums[at]); }
  } else if (row < tile.rows && column < tile.columns) {
    if (bias != 0) {
      sums += vec4(bias_of(column), bias_of(column + 1), bias_of(column + 2), bias_of(column + 3));
    }
    const int64_t at = result_element(row, column);
    if (result_dtype == F32) {
      put_four(lines[0].base + 4 * at, 2, encoded(sums, F32));
    } else {
      put_four(lines[0].base + 2 * at, 1, result_halves(sums));
    }
  }
}
