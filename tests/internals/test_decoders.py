"""The codes with which a descent spells out a subset."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxfourier._kernels import bits
from jaxfourier._kernels.device import Device
from jaxfourier._kernels.shapes import width_class
from jaxfourier._search.hashed import bch, codes, convolutional


def codewords(messages, shifts):
    """±1[shifts, lanes]: the first places of each column's convolutional codeword."""
    sent = [[np.convolve(bits, taps) % 2 for taps in convolutional.TAPS] for bits in messages.T]
    output, step = convolutional.source(jnp.arange(shifts, dtype=jnp.int32), len(messages))
    return (1 - 2 * np.pad(sent, ((0, 0), (0, 0), (0, 3))))[:, output, step].T


@pytest.mark.parametrize("n", [200, 256, 1023, 5000])
def test_a_syndrome_gives_back_any_subset_of_up_to_six(n):
    rng = np.random.default_rng(n)
    masks = np.array([rng.permutation(n) < k % 7 for k in range(140)])
    field = bch.field(n, width_class(n))
    syndromes = bits.unpack_masks(field.checks, n) @ masks.astype(int).T % 2 == 1
    decoded = np.asarray(jax.jit(bch.decode)(syndromes, field))
    np.testing.assert_array_equal(decoded, np.pad(masks, ((0, 0), (0, decoded.shape[1] - n))))


@pytest.mark.parametrize("parts", [8, 11, 16])
def test_viterbi_reads_through_noise_and_an_unknown_sign(parts):
    rng, shifts = np.random.default_rng(0), parts * convolutional.part_length(100)
    messages = rng.integers(0, 2, (64, 100))
    clean = codewords(messages.T, shifts) * rng.choice([-1, 1], 64)
    noisy = (clean + rng.normal(size=clean.shape) * np.sqrt(parts / 24)).astype(np.float32)
    assert (np.sign(noisy) != clean).any(axis=0).all()
    decoded = convolutional.decode(jnp.asarray(noisy), 100, shifts, 100, Device.current())
    decoded = np.asarray(decoded).T
    assert (decoded == messages).all(axis=1).sum() >= 63


@pytest.mark.many_queries
@pytest.mark.parametrize("length", [1, 66, 160, 161, 500, 640])
def test_windows_decode_as_well_as_the_whole_message(length):
    rng, longest, lanes = np.random.default_rng(length), 640, 256
    message = rng.integers(0, 2, (length, lanes))
    code = codes.Code.coded(length, False, 12)
    word = codewords(message, code.shifts(length)) * rng.choice([-1, 1], lanes)
    soft = 100 * rng.normal(size=(4 * longest + 64, lanes))  # what lies past the word is junk
    noise = code.snr(length) ** -0.5
    soft[: len(word)] = word + noise * rng.normal(size=word.shape)

    def wrong(platform):
        arguments = soft.astype(np.float32), np.int32(length), np.int32(len(word))
        decode = jax.jit(convolutional.decode, static_argnums=(3, 4))
        read = decode(*arguments, longest, Device(platform, 0))
        return (np.asarray(read)[:length] != message).any(axis=0).sum()

    assert wrong("cpu") <= lanes / 10
    assert wrong("gpu") <= wrong("cpu") + 3


def test_an_accelerator_decodes_with_no_loop_of_unknown_length():
    def loops(platform):
        decode = jax.make_jaxpr(convolutional.decode, static_argnums=(3, 4))
        text = str(decode(jnp.zeros((672, 4)), 300, 616, 320, Device(platform, 0)))
        return text.count("while["), text.count("scan[")

    assert (loops("cpu"), loops("gpu")) == ((2, 0), (0, 2))
