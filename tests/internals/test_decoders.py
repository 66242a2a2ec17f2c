"""The codes with which a descent encodes a subset."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxfourier._kernels import bits
from jaxfourier._kernels.device import Device
from jaxfourier._kernels.shapes import width_class
from jaxfourier._search.hashed import bch, coarsening, codes, convolutional, hashes


def codewords(messages, shifts):
    """±1[shifts, batch]: the first bits of each column's convolutional codeword."""
    inputs = convolutional.inputs(messages)
    sent = [[np.convolve(bits, taps) % 2 for taps in convolutional.TAPS] for bits in inputs.T]
    output, step = convolutional.output_and_step(jnp.arange(shifts, dtype=jnp.int32), len(messages))
    return (1 - 2 * np.pad(sent, ((0, 0), (0, 0), (0, 4))))[:, output, step].T


def test_a_codeword_opens_with_a_zero_six_checks_and_the_message_backwards():
    messages = np.random.default_rng(0).integers(0, 2, (20, 8))
    word = codewords(messages, 27) < 0
    assert not word[0].any()
    np.testing.assert_array_equal(word[7:], messages[::-1])


@pytest.mark.parametrize("known", [0, 1, 9, 14])
def test_a_bucket_and_the_open_variables_give_the_whole_subset(known):
    rng = np.random.default_rng(known)
    basis = hashes.triangular(rng.integers(0, 2**32, (16, 2), dtype=np.uint32))
    basis = coarsening.of_basis(basis[None], 16, (12345, 678))
    masks, rows = rng.random((50, 64)) < 0.5, bits.unpack_masks(basis[0], 64).astype(int)
    first = masks & (np.arange(64) < known)
    misses = (first @ rows.T % 2 @ (1 << np.arange(16))).astype(np.int32)
    solved = hashes.first_variables(basis, np.int32(known), jnp.asarray(misses))
    np.testing.assert_array_equal(solved, bits.pack_masks(first)[:, 0])


@pytest.mark.parametrize("n", [200, 256, 1023, 5000])
def test_a_syndrome_gives_back_any_subset_of_up_to_six(n):
    rng = np.random.default_rng(n)
    masks = np.array([rng.permutation(n) < k % 7 for k in range(140)])
    gf = bch.galois_field(n, width_class(n))
    inputs = bits.unpack_masks(gf.checks, n) @ masks.astype(int).T % 2
    syndromes = np.array([np.convolve(each, convolutional.TAPS[0])[:-6] for each in inputs.T]).T % 2
    syndromes = syndromes == 1
    decoded = np.asarray(jax.jit(bch.decode)(syndromes, gf))
    np.testing.assert_array_equal(decoded, np.pad(masks, ((0, 0), (0, decoded.shape[1] - n))))


@pytest.mark.parametrize("parts", [4, 7, 12])
def test_viterbi_reads_through_noise_and_an_unknown_sign(parts):
    rng, shifts = np.random.default_rng(0), convolutional.codeword_length(100, parts)
    messages = rng.integers(0, 2, (64, 100))
    clean = codewords(messages.T, shifts) * rng.choice([-1, 1], 64)
    noisy = (clean + rng.normal(size=clean.shape) * np.sqrt((4 + parts) / 24)).astype(np.float32)
    assert (np.sign(noisy) != clean).any(axis=0).all()
    decoded, product = convolutional.decode(jnp.asarray(noisy), 100, shifts, 100, Device.current())
    decoded = np.asarray(decoded).T
    is_right = (decoded == messages).all(axis=1)
    assert is_right.sum() >= 63
    np.testing.assert_allclose(product[is_right], (clean * noisy).sum(axis=0)[is_right], rtol=1e-4)


@pytest.mark.many_queries
@pytest.mark.parametrize(
    ("length", "parts"), [(1, 8), (13, 0), (66, 8), (160, 8), (161, 2), (500, 0), (640, 8)]
)
def test_windows_decode_as_well_as_the_whole_message(length, parts):
    rng, longest, batch = np.random.default_rng(length), 640, 256
    message = rng.integers(0, 2, (length, batch))
    code = codes.Code(length, 0).with_parts(parts)
    word = codewords(message, code.shifts) * rng.choice([-1, 1], batch)
    soft = 100 * rng.normal(size=(4 * longest + 64, batch))  # what lies past the word is junk
    noise = (
        code.required_snr * (2 if length > 160 and not parts else 1)
    ) ** -0.5  # as `decode` allows
    soft[: len(word)] = word + noise * rng.normal(size=word.shape)

    def wrong(platform):
        arguments = soft.astype(np.float32), np.int32(length), np.int32(len(word))
        decode = jax.jit(convolutional.decode, static_argnums=(3, 4))
        read, _ = decode(*arguments, longest, Device(platform, 0))
        return (np.asarray(read)[:length] != message).any(axis=0).sum()

    assert wrong("cpu") <= batch / 10
    assert wrong("gpu") <= wrong("cpu") + 3


def test_an_accelerator_decodes_with_no_loop_of_unknown_length():
    def loops(platform):
        decode = jax.make_jaxpr(convolutional.decode, static_argnums=(3, 4))
        text = str(decode(jnp.zeros((672, 4)), 300, 616, 320, Device(platform, 0)))
        return text.count("while["), text.count("scan[")

    assert (loops("cpu"), loops("gpu")) == ((2, 0), (0, 2))
