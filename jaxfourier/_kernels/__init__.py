"""Pure array code. Where a CPU and an accelerator differ, one function holds both forms."""
