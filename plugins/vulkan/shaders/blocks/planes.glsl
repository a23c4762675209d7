// The packing. It has the values in the storage's own order, in runs of 32, as up to four arrays
// whose items are all aligned:
//
//   codes      for each run, the low 2, 4 or 8 bits of its codes
//   top_codes  for each run, the 1 or 2 bits that are left
//   factors    for each group, its scale and above that its offset, in 1 or 2 bytes
//   units      for each span, its unit and above that its offset unit
//
// In the first two, a word holds whole quads: bits of four codes, one in each of its bytes.

const uint RUN = 32;
const uint RUN_GROUPS = RUN / GROUP;
const uint LOW_BITS = CODE_BITS == 8 ? 8 : (CODE_BITS >= 4 ? 4 : 2);
const uint TOP_BITS = CODE_BITS - LOW_BITS;
const uint FACTOR_BYTES = (SCALE_BITS + OFFSET_BITS + 7) / 8;
const uint SPAN_BYTES = UNIT_BYTES + (HAS_OFFSET_UNIT ? 2 : 0);

// 32 quantized values or 8 dense ones, as they are loaded. From plain blocks, the codes are a byte
// each; from planes, `low` has the codes and `high` their top bits, unless they are 8 bits wide.
struct Run {
  uvec4 low, high;
  uint factors;
  uvec2 units;  // of each group
};

const Run NO_RUN = Run(uvec4(0), uvec4(0), 0, uvec2(0));
const uint LOW_WORDS = LOW_BITS == 8 ? 4 : LOW_BITS;
const uint HIGH_WORDS = LOW_BITS == 8 ? 4 : TOP_BITS;

struct RunAddresses {
  uint64_t low, high, factors, units;
};

// Of run number `index`. A span is a power of two.
RunAddresses places_of(Blocks blocks, uint64_t index) {
  const uint64_t codes = blocks.codes + index * (4 * LOW_BITS);
  const uint64_t span = SPAN < RUN ? 2 * index : index >> findMSB(SPAN / RUN | 1);
  return RunAddresses(codes, LOW_BITS == 8 ? codes + 16 : blocks.top_codes + index * (4 * TOP_BITS),
                 blocks.factors + index * (RUN_GROUPS * FACTOR_BYTES),
                 blocks.units + span * SPAN_BYTES);
}

Run load_packed(Blocks blocks, uint64_t index) {
  const RunAddresses places = places_of(blocks, index);
  const uint unit = load_bytes(places.units, SPAN_BYTES);
  return Run(load_words(places.low, LOW_WORDS), load_words(places.high, HIGH_WORDS),
             load_bytes(places.factors, RUN_GROUPS * FACTOR_BYTES),
             uvec2(unit, SPAN < RUN ? load_bytes(places.units + SPAN_BYTES, SPAN_BYTES) : unit));
}

// `width` bits of each code of a plain run, from bit `first` on.
uvec4 to_plane(Run run, uint first, uint width) {
  uvec4 words = uvec4(0);
  [[unroll]] for (uint quad = 0; quad < 8; ++quad) {
    const uint codes = (quad < 4 ? run.low : run.high)[quad % 4] >> first;
    words[quad * width / 8 % 4] |= (codes & (((1u << width) - 1) * EACH_BYTE))
                                   << (quad * width % 8);
  }
  return words;
}

// Of a plain run.
void store_packed(Blocks blocks, uint64_t index, Run run) {
  const RunAddresses places = places_of(blocks, index);
  store_words(places.low, LOW_WORDS, LOW_BITS == 8 ? run.low : to_plane(run, 0, LOW_BITS));
  store_words(places.high, HIGH_WORDS,
              LOW_BITS == 8 ? run.high : to_plane(run, LOW_BITS, TOP_BITS));
  store_bytes(places.factors, RUN_GROUPS * FACTOR_BYTES, run.factors);
  if (uint(index) * RUN % SPAN == 0) {
    store_bytes(places.units, SPAN_BYTES, run.units.x);
    store_bytes(places.units + SPAN_BYTES, SPAN < RUN ? SPAN_BYTES : 0, run.units.y);
  }
}

// Quads 2 * octet and the next, at the bottom of their bytes and with other bits above them.
uvec2 from_plane(uvec4 words, uint width, uint octet) {
  const uint bit = 2 * octet * width;
  return uvec2(words[bit / 8 % 4]) >> (bit % 8 + uvec2(0, width));
}

// Eight of a run's codes, a byte each. Bits above CODE_BITS may be set.
uvec2 codes_of(Run run, uint octet) {
  if (!IS_PACKED || LOW_BITS == 8) {
    const uvec4 quads = octet < 2 ? run.low : run.high;
    return octet % 2 == 0 ? quads.xy : quads.zw;
  }
  const uvec2 low = from_plane(run.low, LOW_BITS, octet);
  const uint mask = ((1u << LOW_BITS) - 1) * EACH_BYTE;
  return TOP_BITS == 0
             ? low
             : (low & mask) | ((from_plane(run.high, TOP_BITS, octet) << LOW_BITS) & ~mask);
}

// A group's factors and units, without its codes.
Fields factors_of(Run run, uint group) {
  const uint factors = run.factors >> (8 * FACTOR_BYTES * group);
  const uint units = run.units[group];
  return Fields(uvec4(0), uvec4(0), read(factors, Part(SCALE_BITS, 0, 0)),
                read(factors, Part(OFFSET_BITS, SCALE_BITS, 0)),
                HAS_OFFSET_UNIT ? units & 0xffff : units, units >> 16);
}
