__attribute__((visibility("default"))) int tensoryard_test_dependency(void) { return 0; }
