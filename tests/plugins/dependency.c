/* NOLINTNEXTLINE(misc-use-internal-linkage): a plugin imports it */
__attribute__((visibility("default"))) int tensoryard_test_dependency(void) { return 0; }
