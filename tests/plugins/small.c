/* A plugin of level 0 in C, with one relu kernel. It is built several times, under the name NAME
 * and with one of the defects below. */
#include <stdio.h>
#include <tensoryard/plugin.h>

#ifdef MISSING_DEPENDENCY
int tensoryard_test_dependency(void);
#endif

static TyStatus relu(const TyCall* call) {
  const TyTensor* x = call->operands[0];
  const TyTensor* out = call->results[0];
  const float* from =
      (const float*)((char*)x->storage->buffer + x->storage->byte_offset) + x->offset;
  float* to = (float*)((char*)out->storage->buffer + out->storage->byte_offset) + out->offset;
  int64_t count = 1;
  for (int axis = 0; axis < x->rank; ++axis) {
    count *= x->shape[axis];
  }
  for (int64_t index = 0; index < count; ++index) {
    to[index] = from[index] < 0 ? 0 : from[index];
  }
  return TY_OK;
}

static TyStatus start(TyRegistrar* registrar, void** state, TyError* error) {
  const TyRule rule = {.dtypes = "f32 some_newer_dtype", .layout = TY_CONTIGUOUS};
  TyKernel kernel = {.size = sizeof kernel,
                     .op = "relu",
                     .device = "cpu",
                     .operands = &rule,
                     .results = &rule,
                     .operand_count = 1,
                     .result_count = 1,
                     .priority = -1,
                     .run = relu};
#ifdef OLDER
  kernel.size = offsetof(TyKernel, user_data);
#endif
  registrar->add_kernel(registrar, &kernel);
  kernel.op = "some_newer_op";
#ifdef MALFORMED
  kernel.run = NULL;
#endif
  registrar->add_kernel(registrar, &kernel);
  *state = NULL;
  snprintf(error->message, sizeof error->message, "its licence has expired");
#if defined(FAILING)
  return TY_FAILED;
#elif defined(MISSING_DEPENDENCY)
  return tensoryard_test_dependency();
#else
  return TY_OK;
#endif
}

#ifdef NO_ENTRY
const TyPlugin* misnamed_entry(void) {
#else
const TyPlugin* tensoryard_plugin(void) {
#endif
  static TyPlugin plugin = {
      .size = sizeof plugin, .abi_version = TY_ABI_VERSION, .name = NAME, .start = start};
#ifdef OLDER
  plugin.size = offsetof(TyPlugin, settings);
  plugin.setting_count = 1000; /* past its size, so the core must not read it */
#endif
#ifdef OTHER_VERSION
  plugin.abi_version = TY_ABI_VERSION + 1;
#endif
  return &plugin;
}
