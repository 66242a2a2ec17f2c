"""The `jaxfourier` command: it searches or learns a circuit or a function, and reports.

`command` parses the arguments and runs. `loading` finds the target, and `reporting` writes the
table, the JSON and the plot.
"""
