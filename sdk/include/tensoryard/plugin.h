/* The Tensoryard plugin ABI, version 1. These comments are its specification.
 *
 * A plugin is a shared library named libtensoryard_<name>.so that exports one symbol,
 * tensoryard_plugin, and links nothing of the core. It works at any of four levels:
 *
 *   0  kernels on host memory          TyKernel
 *   1  a device with its own memory    TyBackend, down to `copy`
 *   2  streams                         TyBackend, down to `copy_peer`
 *   3  graphs and packed weights       the rest of TyBackend, and TyPacking
 *
 * Whatever a plugin lacks, the core supplies by converting operands or falling back to the CPU.
 * At any level it may also bring ops and block dtypes of its own: TyNewOp and TyNewDtype.
 *
 * Growth. No field or constant ever moves or changes its meaning. A struct that starts with `size`
 * may gain fields past its end, padding included, and a zero field means "absent"; the other
 * structs never change. Set `size` to sizeof the struct. The core copies what it is given, strings
 * included, into a zeroed struct of its own size. Read a field of the core's structs that came
 * after version 1 only if `size` covers it. Rows that name an op, option or dtype unknown to the
 * core never match that name.
 *
 * Ownership. No exception and no heap memory crosses. A pointer argument is valid until the
 * function returns, unless its comment says otherwise. A plugin is never unloaded.
 *
 * Threads. Calls that take one stream never overlap, except `reached` and `wait`, which may overlap
 * anything. All other calls may come from several threads at once.
 */
#ifndef TENSORYARD_PLUGIN_H
#define TENSORYARD_PLUGIN_H

/* NOLINTBEGIN(modernize-*,performance-enum-size,readability-enum-initial-value): this header is C.
 */

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The core refuses a plugin built for another version. Growth does not change it. */
#define TY_ABI_VERSION 1
#define TY_MAX_RANK 8

/* ---- Errors ---------------------------------------------------------------------------------- */

typedef int32_t TyStatus;
enum {
  TY_OK = 0,
  TY_DECLINED = 1,    /* only from functions whose comments allow it */
  TY_BAD_DATA = 2,    /* a value that the op refuses, such as an id out of range */
  TY_NO_MEMORY = 3,   /* the core frees what it can and tries once more */
  TY_DEVICE_LOST = 4, /* `release`, `close_stream` and `close` must still work */
  TY_ABSENT = 5,      /* no driver or no such hardware, which is not worth a warning */
  TY_FAILED = 6
};

/* A function that returns an error writes its reason here, as UTF-8 with a final zero. */
typedef struct TyError {
  char message[512];
} TyError;

/* ---- Tensors --------------------------------------------------------------------------------- */

/* Rows name dtypes by string ("bf16", "q4_k"); tensors carry these codes. A GGUF block format is
 * TY_GGUF plus its type number, Tensoryard's other formats count from TY_OWN, and those of plugins
 * from TY_ADDED to 255. A bool is one byte, and true when not zero. f8_e4m3 is the variant with no
 * infinity. */
typedef int32_t TyDtype;
enum {
  TY_BOOL,
  TY_U8,
  TY_I8,
  TY_I16,
  TY_I32,
  TY_U32,
  TY_I64,
  TY_F8_E4M3,
  TY_F8_E5M2,
  TY_F16,
  TY_BF16,
  TY_F32,
  TY_F64,
  TY_GGUF = 16,
  TY_OWN = 88,
  TY_ADDED = 128
};

/* Row-major elements, or blocks of them along each row. */
typedef struct TyStorage {
  size_t size;
  void* buffer;        /* from TyBackend.allocate, or the app's own; on "cpu", an address */
  int64_t byte_offset; /* of the first element in `buffer`; a multiple of the element's size */
  int64_t bytes;
  TyDtype dtype;
  /* If set, this is a scalar operand: one bool, i64 or f64 in host memory, whatever the device. */
  int32_t by_value;
  int64_t matrices, rows, columns; /* the base shape, with leading axes folded into the first */
  const char* packing;             /* the name of a TyPacking, or NULL */
} TyStorage;

/* A view: element [i, j, ...] is element offset + i * strides[0] + j * strides[1] + ... of the
 * storage. Blocks and packings do not change this numbering. Strides may be zero or negative. */
typedef struct TyTensor {
  size_t size;
  const TyStorage* storage;
  int64_t offset;
  int32_t rank;
  int64_t shape[TY_MAX_RANK];
  int64_t strides[TY_MAX_RANK];
} TyTensor;

/* ---- Level 0: kernels ------------------------------------------------------------------------ */

/* An option's value. Flags, choices (by index) and dtypes are integers. */
typedef struct TyValue {
  int32_t kind;
  int64_t integer; /* if TY_INTEGER */
  double real;     /* if TY_INTEGER or TY_REAL */
} TyValue;
enum { TY_UNSET, TY_INTEGER, TY_REAL };

/* The core's thread pool. */
typedef struct TyThreads {
  size_t size;
  int32_t count;
  /* Runs task(context, index, worker) for each index below `tasks`, and returns when all have
   * ended. `worker` is below `count`, and no two running tasks of one call share it. Each worker
   * starts on its own run of consecutive indices. */
  void (*parallel_for)(const struct TyThreads* self, int64_t tasks,
                       void (*task)(void* context, int64_t index, int32_t worker), void* context);
} TyThreads;

/* One call of an op. docs/ops.md gives each op's operands and options, in order; the lists only
 * grow. The core has checked shapes and dtypes, so a kernel checks only data. Operands that
 * broadcast arrive broadcast. Results are never empty, but operands may be. */
typedef struct TyCall {
  size_t size;
  const TyTensor* const* operands; /* NULL where an optional operand is absent */
  const TyTensor* const* results;  /* a second one is contiguous, and overlaps nothing */
  const TyValue* options;          /* with defaults filled in, and axes counted from the front */
  int32_t operand_count, result_count, option_count;
  TyDtype working; /* what an elementwise op converts its operands to; see docs/ops.md */
  void* user_data; /* the row's */
  /* The backend's handles, or NULL on "cpu". A row for another plugin's device cannot read them,
   * and uses `native_stream`. */
  void *device, *stream, *native_stream;
  /* What `prepare` asked for, in the device's memory and aligned as the device says. It stays
   * valid for the work that `run` queues. */
  void* scratch_buffer;
  int64_t scratch_offset;
  const TyThreads* threads;
  TyError* error;
} TyCall;

/* Does the work or, on a device with streams, queues it. It neither allocates nor waits. */
typedef TyStatus (*TyRun)(const TyCall* call);

/* What a row demands of a view: any union of these. Axes of extent 1 never count against one. */
enum {
  TY_STRIDED = 0,      /* nothing */
  TY_UNIT_STRIDE = 1,  /* the last axis has stride 1, and covers whole blocks */
  TY_CONTIGUOUS = 2,   /* row-major with no gaps, and covers whole blocks */
  TY_WHOLE_ROWS = 4,   /* the last axis is exactly one row of the storage */
  TY_WHOLE_STORAGE = 8 /* contiguous, and in the storage's base shape */
};

typedef struct TyRule {
  const char* dtypes;  /* names with spaces between; "scalar" accepts an operand by value */
  uint32_t layout;     /* of the view */
  const char* packing; /* the one that the operand must have; NULL for none */
} TyRule;

enum {
  /* Every operand that holds values (not ids or a condition) has the working dtype. Without this
   * flag a row takes every combination of the dtypes in its rules. */
  TY_ONE_DTYPE = 1,
  /* An operand may be the very same view as the result. No other overlap reaches a kernel. */
  TY_IN_PLACE = 2,
  /* A slow oracle: any other row is preferred, even one that needs its operands converted.
   * `tensoryard check` takes the right answers from such rows on "cpu". */
  TY_REFERENCE = 4
};

typedef struct TyKernel {
  size_t size;
  const char* op;
  const char* device; /* a kind: "cpu", or that of any plugin's backend */
  const char* name;   /* shown by `explain` */
  /* A call that passes an operand with no rule skips the row. If the op takes any number of
   * operands, one rule serves them all. */
  const TyRule* operands;
  const TyRule* results;
  int32_t operand_count, result_count;
  /* The options honoured, with spaces between. A call that moves any other from its default skips
   * the row. `dtype` and `shape` need no listing: they only describe the result. */
  const char* options;
  int32_t priority; /* the highest wins */
  uint32_t flags;
  /* Optional. TY_OK and the scratch needed, TY_DECLINED, or TY_ABSENT if the device can never run
   * the row. It has no side effect, and reads only scalars' data: `explain` gives NULL buffers. */
  TyStatus (*prepare)(const TyCall* call, int64_t* scratch_bytes);
  TyRun run;
  void* user_data;
} TyKernel;

/* ---- Levels 1 and 2: devices and streams ----------------------------------------------------- */

typedef struct TyDeviceInfo {
  size_t size; /* set by the core, which zeroes the rest */
  char description[128];
  int64_t memory;         /* in bytes; 0 if unknown */
  int64_t alignment;      /* of tensors within a buffer: a power of two, 0 for the default of 256 */
  int64_t largest_buffer; /* 0 for no limit */
  int32_t is_software;    /* if set, the device is used only when named with its index */
  uint8_t uuid[16]; /* the driver's, if any: devices with the same one are the same hardware */
} TyDeviceInfo;

typedef struct TyCopy {
  size_t size;
  void *device, *stream;
  void* buffer;
  int64_t byte_offset;
  /* An upload has read this memory by the time `copy` returns. A download has written it once the
   * stream has ended the work queued so far. */
  void* host;
  int64_t bytes;
  int32_t is_upload;
} TyCopy;

/* A copy between two devices of one backend, queued on a stream of the one that is written. */
typedef struct TyPeerCopy {
  size_t size;
  void *device, *stream;
  void* buffer;
  int64_t byte_offset;
  void* source_device;
  void* source_buffer;
  int64_t source_byte_offset;
  int64_t bytes;
} TyPeerCopy;

typedef struct TyBackend {
  size_t size;
  const char* kind; /* "cuda" gives the devices cuda:0, cuda:1, ... */
  int32_t priority; /* with no config, the highest that works is the default; "cpu" is last */
  void* user_data;

  /* Called when first needed. With no device, `count` returns TY_ABSENT and the reason. */
  TyStatus (*count)(void* user_data, int32_t* devices, TyError* error);
  TyStatus (*describe)(void* user_data, int32_t index, TyDeviceInfo* info, TyError* error);
  TyStatus (*open)(void* user_data, int32_t index, void** device, TyError* error);
  void (*close)(void* device); /* after its buffers and streams are gone */
  /* The core carves tensors out of few large buffers, and releases one after all work on it. */
  TyStatus (*allocate)(void* device, int64_t bytes, void** buffer, TyError* error);
  void (*release)(void* device, void* buffer);
  TyStatus (*copy)(const TyCopy* copy, TyError* error);

  /* Level 2: all of these down to `wait`, or none. With none, work is done when its call returns.
   * A stream runs its work in order, and has a counter that starts at 0 and only rises. */

  /* If `adopt` is set, `*native` is the app's own stream, which must never be destroyed. If not,
   * makes a stream and stores its native handle there. */
  TyStatus (*open_stream)(void* device, int32_t adopt, void** native, void** stream,
                          TyError* error);
  /* Work still queued, and any `follow` of this stream, must go on to its end. */
  void (*close_stream)(void* stream);
  /* Queues "set the counter to `value`". The core signals only when something will wait. */
  TyStatus (*signal)(void* stream, uint64_t value, TyError* error);
  uint64_t (*reached)(void* stream); /* the counter now; never blocks */
  /* Blocks until the counter reaches `value`, which has been signalled. */
  TyStatus (*wait)(void* stream, uint64_t value, TyError* error);
  /* Queues "wait until `leader` reaches `value`". If NULL, the core waits on the host. */
  TyStatus (*follow)(void* stream, void* leader, uint64_t value, TyError* error);
  /* A queued kernel that meets bad data writes zeros and records a fault. This returns the first
   * such fault, once, as TY_BAD_DATA. It never blocks, and is called before every kernel. */
  TyStatus (*take_fault)(void* stream, TyError* error);
  /* If NULL, copies between devices pass through the host. If not, `follow` must be set, and must
   * take a leader on another device. */
  TyStatus (*copy_peer)(const TyPeerCopy* copy, TyError* error);

  /* Level 3, graphs: all of these or none. With none, a replay calls each kernel's `run` again. */

  /* Until `end_graph`, the kernels given this stream are recorded and not run, and it gets no other
   * work. Their `native_stream` is what this stores in `*native`. */
  TyStatus (*begin_graph)(void* stream, void** native, TyError* error);
  /* Follows every good `begin_graph`, even if a kernel failed, and ends the recording whatever it
   * returns. Either may return TY_DECLINED, and the core then does without a graph. */
  TyStatus (*end_graph)(void* stream, void** graph, TyError* error);
  /* Queues the recorded work on the stream that recorded it. An earlier run may not have ended. */
  TyStatus (*run_graph)(void* graph, TyError* error);
  void (*release_graph)(void* graph); /* after its runs have ended, and before `close_stream` */
} TyBackend;

/* ---- Level 3: packing ------------------------------------------------------------------------ */

/* A private layout for weights. `pack(w)` uses the packing named by the best `linear` row. */
typedef struct TyPacking {
  size_t size;
  const char* name; /* unique among all plugins */
  /* The size of `plain` once packed, or 0 to leave it as it is. */
  int64_t (*bytes)(void* user_data, const TyStorage* plain);
  /* Each takes one whole storage to another of the same dtype and base shape, with no scratch.
   * Together they give back the same bytes. */
  TyRun pack, unpack;
  void* user_data;
} TyPacking;

/* ---- New ops and dtypes ---------------------------------------------------------------------- */

/* Their names are lower-case letters, digits and underscores, and hold for the whole process. Add
 * each before the rows that name it. Several plugins may add the same one, if they define it alike.
 * A name that the core has is refused, so start with the plugin's. */

/* A block format. One `dequantize` row on "cpu", with TY_REFERENCE, defines its values and lets
 * every float op read it. That row may demand TY_CONTIGUOUS, and give only f32. */
typedef struct TyNewDtype {
  size_t size;
  const char* name;
  int32_t block_length; /* in elements, up to 65536 */
  int32_t block_bytes;  /* up to 8 for each element */
} TyNewDtype;

enum {
  TY_VALUES,   /* any dtype */
  TY_FLOATS,   /* a float or a block format */
  TY_IDS,      /* any integer; `check` keeps them below the first extent of the operand before */
  TY_CONDITION /* bool */
};

typedef struct TyNewOperand {
  const char* name;
  int32_t kind;
  int32_t is_optional; /* never the first */
} TyNewOperand;

typedef struct TyNewOption {
  const char* name;
  int32_t kind; /* TY_INTEGER or TY_REAL */
  double default_value;
  const char* choices; /* if not NULL, the names of the integers from 0, with spaces between */
} TyNewOption;

typedef struct TyInferred {
  TyDtype dtype;
  int32_t rank;
  int64_t shape[TY_MAX_RANK];
} TyInferred;

/* How closely a row must agree with the reference: in every bit, in each value to within its
 * rounding, or to within the rounding of a sum. */
enum { TY_EXACT, TY_ROUNDED, TY_SUMMED };

/* One row on "cpu", with TY_REFERENCE, defines its answers and lets it run from every device. The
 * core may widen operands and round the result to fit a row. */
typedef struct TyNewOp {
  size_t size;
  const char* name;
  const char* summary;
  const TyNewOperand* operands; /* from 1 to 5 */
  const TyNewOption* options;   /* up to 4 */
  int32_t operand_count, option_count;
  int32_t result_count; /* 1 or 2 */
  int32_t accuracy;
  /* Calls for `check`, with semicolons between: the arguments of `tensoryard run` without their
   * dtypes, as in "[3,256] [256]; [5,33] [33] eps=0.5". */
  const char* cases;
  /* Sets each result's shape and dtype, or returns TY_DECLINED and why the shapes do not fit. They
   * start as the first operand's shape, and the dtype that the caller asked for or else the one
   * that the operands promote to. `call` has only `operands`, `options`, their counts, `user_data`
   * and `error`, and no data may be read. It may be called after `stop`.
   * If NULL, the op is elementwise: its operands are broadcast to one shape. */
  TyStatus (*infer)(const TyCall* call, TyInferred* results);
  void* user_data;
} TyNewOp;

/* ---- The plugin ------------------------------------------------------------------------------ */

/* A key of [backend.<plugin>] in the config file. */
typedef struct TySetting {
  const char* name;
  const char* choices; /* with spaces between; NULL for any text */
  const char* default_value;
} TySetting;

/* Valid during `start`. If the core refuses something added, it refuses the whole plugin. */
typedef struct TyRegistrar {
  size_t size;
  const char* const* settings; /* the checked value of each of the plugin's settings */
  void (*add_kernel)(struct TyRegistrar* self, const TyKernel* kernel);
  void (*add_backend)(struct TyRegistrar* self, const TyBackend* backend);
  void (*add_packing)(struct TyRegistrar* self, const TyPacking* packing);
  void (*add_op)(struct TyRegistrar* self, const TyNewOp* op);
  /* Gives the code that its tensors carry in this process, or 0 if it is refused. */
  TyDtype (*add_dtype)(struct TyRegistrar* self, const TyNewDtype* dtype);
} TyRegistrar;

typedef struct TyPlugin {
  size_t size;
  int32_t abi_version; /* TY_ABI_VERSION; this field and `size` never move */
  const char* name;    /* as in the file's name: lower-case letters, digits and underscores */
  /* Called once by each runtime. It should not touch a driver: `count` and `open` do that. */
  TyStatus (*start)(TyRegistrar* registrar, void** state, TyError* error);
  void (*stop)(void* state); /* optional; after a good `start`, once all its devices are closed */
  const TySetting* settings;
  int32_t setting_count;
} TyPlugin;

/* The one exported symbol. Its result lives as long as the process. */
__attribute__((visibility("default"))) const TyPlugin* tensoryard_plugin(void);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*,performance-enum-size,readability-enum-initial-value) */

#endif
