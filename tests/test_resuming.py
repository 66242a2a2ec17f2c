import os
import pathlib
import signal
import subprocess
import sys

import jax
import numpy as np
import pytest

import jaxfourier as jf
from tests.helpers import meets_guarantee, planted, recorded

WORKLOAD = planted(64, [0.12] * 4, 0)
_BATCHED = jax.jit(jax.vmap(WORKLOAD.f))

# The child is stuck near the end of its certificate, and says so, when the parent kills it.
CHILD = """
import signal, sys, time, jaxfourier as jf
from tests.test_resuming import on_host
signal.signal(signal.SIGINT, signal.default_int_handler)
left = [float(sys.argv[2])]
def f(x):
    left[0] -= len(x)
    if left[0] < 0:
        print("ready", flush=True), time.sleep(300)
    return on_host(x)
found = jf.heavy_coefficients(jf.from_numpy(f), 64, 0.1, key=0, checkpoint=sys.argv[1])
print(found.reason, len(found.spectrum))
"""


def search(f=WORKLOAD.f, **options):
    return jf.heavy_coefficients(f, 64, 0.1, key=0, **options)


def on_host(x):
    """`WORKLOAD`, from one compiled shape."""
    return np.asarray(_BATCHED(np.resize(x, (4096, 64))))[: len(x)]


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGINT])
def test_a_real_signal_and_then_a_cheaper_resume(blow, tmp_path, pytestconfig):
    fresh = search(jf.from_numpy(on_host))
    command = [sys.executable, "-c", CHILD, tmp_path / "h", str(0.9 * fresh.queries)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, cwd=pytestconfig.rootpath
    ) as child:
        assert child.stdout.readline() == "ready\n"
        child.send_signal(blow)
        assert child.stdout.read() == ("it was interrupted 4\n" if blow == signal.SIGINT else "")
    resumed = search(jf.from_numpy(on_host), checkpoint=tmp_path / "h")
    assert meets_guarantee(WORKLOAD, resumed, 0.1)
    assert resumed.queries < 0.8 * fresh.queries


def test_a_warm_start_saves_queries():
    fresh = search()
    warm = search(start=fresh.spectrum)
    assert meets_guarantee(WORKLOAD, warm, 0.1)
    assert warm.queries < 0.8 * fresh.queries


@pytest.mark.parametrize("scale", [1, 30, 1e30])
def test_another_targets_checkpoint_cannot_mislead(scale, tmp_path):
    other = planted(64, [0.2] * 4, 1).truth | {s: -c for s, c in list(WORKLOAD.truth.items())[:2]}
    jf.Spectrum.from_dict({s: scale * c for s, c in other.items()}, 64).save(tmp_path / "h")
    assert meets_guarantee(WORKLOAD, search(checkpoint=tmp_path / "h"), 0.1)


@pytest.mark.parametrize(
    "rerun",
    [
        lambda f, **options: jf.heavy_coefficients(f, 40, 0.3, **options),
        lambda f, **options: jf.heavy_coefficients(f, 40, 0.02, budget=600, **options),
        lambda f, **options: jf.heavy_coefficients(f, 40, 0.02, budget=5, **options),
        lambda f, **options: jf.learn(f, 40, 0.4, **options),
        lambda f, **options: jf.learn(f, 40, 0.001, budget=1000, **options),
    ],
)
def test_a_coarser_run_keeps_a_checkpoints_terms(rerun, tmp_path):
    tree, path = jf.functions.random_tree(40, 60, key=0), tmp_path / "h"
    fine = tree.spectrum().filter(min_magnitude=0.005)
    fine.save(path)
    rerun(tree, key=0, checkpoint=path)
    assert set(jf.Spectrum.load(path)) >= set(fine)


@pytest.mark.parametrize("n", [8, 40])
def test_a_checkpoint_loses_only_what_a_certificate_refutes(n, tmp_path):
    jf.Spectrum.from_dict({(1,): 0.9, (2,): 0.01, (3,): -1.0}, n).save(tmp_path / "h")
    jf.heavy_coefficients(lambda x: x[3], n, 0.2, key=0, checkpoint=tmp_path / "h")
    saved = jf.Spectrum.load(tmp_path / "h").filter(min_magnitude=1e-3)
    assert saved.to_dict() == pytest.approx({(3,): 1.0, (2,): 0.01}, abs=1e-3)


@pytest.mark.parametrize("call", [jf.heavy_coefficients, jf.learn])
@pytest.mark.parametrize("works", [0, 1])
def test_a_file_that_cannot_be_replaced(call, works, tmp_path, monkeypatch):
    """At first it is refused before any query. Later it costs a warning, and not the result."""
    replace, left, asked = pathlib.Path.replace, [works], []

    def held(draft, path):
        left[0] -= 1
        if left[0] < 0:
            raise PermissionError(13, "Access is denied")
        return replace(draft, path)

    monkeypatch.setattr(pathlib.Path, "replace", held)
    f, path = jf.from_numpy(lambda x: asked.append(1) or x[:, 3]), tmp_path / "h"
    if works:
        with pytest.warns(UserWarning, match="not updated.*denied") as caught:
            assert call(f, 40, 0.2, key=0, checkpoint=path).certified
        assert len(caught) == 1
    else:
        with pytest.raises(PermissionError) as error:
            call(f, 40, 0.2, key=0, checkpoint=path)
        assert (error.value.filename, asked) == (str(path), [])
    assert os.listdir(tmp_path) == ["h"] * works


@pytest.mark.parametrize("call", [jf.heavy_coefficients, jf.learn])
@pytest.mark.parametrize("option", ["start", "checkpoint"])
def test_a_start_is_not_tested_on_the_points_that_made_it(call, option, tmp_path):
    def run(**options):
        asked = []
        f = recorded(lambda x: x[:, 3] * x[:, 5:7].max(axis=1), asked)
        result = call(f, 64, 0.1, key=0, **options)
        assert result.certified
        return result.spectrum, set(asked)

    spectrum, earlier = run(checkpoint=tmp_path / "h")
    _, later = run(**{option: spectrum if option == "start" else tmp_path / "h"})
    assert len(earlier & later) <= 32 < len(later)  # every call makes the same few checks of f


def test_an_unusable_checkpoint_is_refused_and_kept(tmp_path):
    (tmp_path / "notes").write_text("my notes")
    jf.Spectrum.from_dict({(0,): 1}, 5).save(tmp_path / "small")
    for name, message in ("notes", "not a spectrum"), ("small", "5 variables"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(ValueError, match=message):
            search(checkpoint=tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
    with pytest.raises(FileNotFoundError, match="folder"):
        search(checkpoint=tmp_path / "absent" / "h")


def test_a_learner_resumes_and_survives_ctrl_c(tmp_path):
    tree, left = jax.jit(jax.vmap(jf.functions.random_tree(64, 40, key=0))), [6000]

    def fn(x):
        left[0] -= len(x)
        if left[0] < 0:
            left[0] = np.inf
            raise KeyboardInterrupt
        return tree(x)

    def learn(**options):
        return jf.learn(jf.from_numpy(fn), 64, 0.02, key=0, **options)

    with pytest.warns(UserWarning, match="interrupted"):
        stopped = learn(checkpoint=tmp_path / "h")
    assert not stopped.certified
    assert stopped.error < 0.4
    assert jf.Spectrum.load(tmp_path / "h") == stopped.spectrum
    resumed = learn(checkpoint=tmp_path / "h")
    assert resumed.certified
    assert learn(start=resumed.spectrum).queries < learn().queries / 2
