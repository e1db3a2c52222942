"""The programs for Halide, each in a module of its own name. `halide_program` says what a module holds."""
