// A packed storage is, for each matrix, the panels of its rows, the last one padded with zeros.
#include "tuned/product/product.hpp"

namespace tensoryard::cpu {
namespace {

int64_t panels_per_matrix(const Engine& engine, const TyStorage& storage) {
  return sdk::ceil_div(storage.rows, engine.panel_width);
}

}  // namespace

int64_t packed_bytes(const Engine& engine, const TyStorage& plain) {
  return plain.matrices * panels_per_matrix(engine, plain) * engine.panel_bytes(plain.columns);
}

void pack_storage(const Call& call, const Engine& engine) {
  const View plain = call.operand(0);
  const TyStorage& storage = plain.storage();
  const int64_t panels = panels_per_matrix(engine, storage);
  call.parallel_for(storage.matrices * panels, [&](int64_t panel, int /*worker*/) {
    const int64_t row = panel % panels * engine.panel_width;
    engine.pack({.data = plain.at(((panel / panels * storage.rows) + row) * storage.columns),
                 .dtype = plain.dtype(),
                 .column_stride = storage.columns,
                 .depth_stride = 1,
                 .columns = std::min<int64_t>(engine.panel_width, storage.rows - row),
                 .depth = storage.columns},
                call.result().base() + (panel * engine.panel_bytes(storage.columns)));
  });
}

void unpack_storage(const Call& call, const Engine& engine) {
  const View packed = call.operand(0);
  const TyStorage& storage = packed.storage();
  const int64_t whole = storage.columns / engine.block_length * engine.block_length;
  call.parallel_ranges(storage.matrices * storage.rows, engine.panel_width,
                       [&](int64_t first, int64_t end, int /*worker*/) {
                         for (int64_t start = first * storage.columns;
                              start < end * storage.columns; start += storage.columns) {
                           extract(engine, packed, start, whole, call.result().at(start));
                           if (whole < storage.columns) {  // a dense row that ends inside a block
                             alignas(64) std::array<std::byte, step_length * sizeof(float)> block;
                             extract(engine, packed, start + whole, 1, block.data());
                             std::memcpy(call.result().at(start + whole), block.data(),
                                         byte_size(packed.dtype(), storage.columns - whole));
                           }
                         }
                       });
}

void extract(const Engine& engine, View packed, int64_t first, int64_t length, std::byte* plain) {
  const TyStorage& storage = packed.storage();
  const int64_t matrix = first / storage.columns / storage.rows;
  const int64_t row = first / storage.columns % storage.rows;
  const int64_t panel = (matrix * panels_per_matrix(engine, storage)) + (row / engine.panel_width);
  engine.extract(packed.base() + (panel * engine.panel_bytes(storage.columns)) +
                     engine.panel_bytes(first % storage.columns),
                 static_cast<int>(row % engine.panel_width),
                 sdk::ceil_div(length, engine.block_length), plain);
}

}  // namespace tensoryard::cpu
