"""The only code that reads a jaxpr.

`tracing` takes f apart into equations and arrays. `structure` tells which functions may share a
program, `demand` what f costs, and `reads` whether it stays inside x.
"""
