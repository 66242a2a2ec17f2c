"""Will it fit Colab's T4, and how long will it compile there?"""

import subprocess

from bench import t4
from bench.isolate import SECONDS, Failed

# name: the arguments of `python -m bench.t4`
JOBS = {
    "`fit`, 2000 rows of 64 variables": ["fit"],
    "A search of 1000 variables at θ = 0.1": ["search"],
    "`kushilevitz_mansour`, n = 30, θ = 0.02": ["prefix"],
    "102,091 coefficients at n = 40, ε = 0.001": ["estimator"],
    "Degree 4 at n = 126: over 10⁷ subsets": ["low_degree"],
    "An MLP n → 4096 → 4096 → 1: the truth table, and both searches": ["network"],
    "A convolutional network on 224 × 224 images": ["images"],
} | {
    f"The notebook `{name}`, at its large size": ["notebook", name]
    for name in ("tour", "scaling", "cryptography", "explaining")
}
COLUMNS = {
    "call": "Call", "programs": "Programs", "seconds": "Compile, CPU s", "kernels": "Kernels",
    "waiting_loops": "Loops with a wait", "largest": "Largest, MB", "total": "All together, MB",
}  # fmt: skip


def run(report):
    if not t4.is_available():
        print("Not run: it needs the extra `t4`.")
        return
    report.table(COLUMNS, JOBS, _row)


def _row(name):
    try:
        programs = t4.run(*JOBS[name], seconds=SECONDS)["programs"]
    except subprocess.SubprocessError as error:
        raise Failed(type(error).__name__) from None
    row = {key: sum(p[key] for p in programs) for key in ("seconds", "kernels", "waiting_loops")}
    megabytes = [program["memory"] / 1e6 for program in programs]
    return row | {"programs": len(programs), "largest": max(megabytes), "total": sum(megabytes)}
