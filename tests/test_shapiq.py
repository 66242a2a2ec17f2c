import numpy as np
import pytest

import jaxfourier as jf

shapiq = pytest.importorskip("shapiq", reason="shapiq, which needs Python 3.12, is not installed")


class TableGame(shapiq.Game):
    def __init__(self):
        super().__init__(6, normalize=False, player_names=list("abcdef"))

    def value_function(self, coalitions):
        return np.random.default_rng(0).normal(size=64)[coalitions @ (1 << np.arange(6))]


class IdleGame(TableGame):
    def value_function(self, coalitions):
        return super().value_function(coalitions & np.array([0, 1, 0, 0, 1, 1], bool))


@pytest.mark.parametrize(
    ("index", "order"),
    [
        ("k-SII", 1),
        ("SII", 1),
        ("SV", 1),
        ("BV", 1),
        ("SII", 3),
        ("k-SII", 2),
        ("k-SII", 4),
        *((index, order) for index in ("FSII", "STII") for order in (1, 2, 3, 5)),
        ("BII", 2),
        ("FBII", 2),
        ("Moebius", 6),
    ],
)
@pytest.mark.parametrize("kind", [TableGame, IdleGame])
def test_indices_agree_with_the_exact_computer(kind, index, order):
    game = kind()
    ours = jf.to_shapiq(jf.exact_spectrum(game, 6), index, order)
    exact = shapiq.ExactComputer(game=game, n_players=6)(index, order)
    subsets = list(shapiq.utils.powerset(range(6), max_size=order))
    assert list(ours.dict_values) == subsets
    np.testing.assert_allclose(ours.values, [exact[subset] for subset in subsets], atol=1e-4)
    assert ours.baseline_value == pytest.approx(exact.baseline_value, abs=1e-4)


@pytest.mark.parametrize("index", ["SII", "k-SII", "STII", "FSII", "BII", "FBII", "Moebius"])
def test_interactions_go_through_and_agree_with_the_exact_computer(index):
    ours = jf.to_shapiq(jf.interactions(TableGame(), index=index, order=3, budget=64, key=0))
    exact = shapiq.ExactComputer(game=TableGame(), n_players=6)(index, 3)
    assert (ours.index, ours.max_order, ours.estimated) == (index, 3, False)
    assert ours.feature_names == list("abcdef")
    subsets = list(shapiq.utils.powerset(range(6), max_size=3))
    np.testing.assert_allclose(ours.values, [exact[subset] for subset in subsets], atol=1e-4)
    assert ours.baseline_value == pytest.approx(exact.baseline_value, abs=1e-4)


def test_a_game_is_a_target_with_names_and_its_plots_work():
    learned = jf.learn(TableGame(), 6, 0.01, key=0)
    assert learned.spectrum.names == tuple("abcdef")
    values = jf.to_shapiq(learned.spectrum)
    assert sum(
        v for s, v in values.dict_values.items() if s
    ) + values.baseline_value == pytest.approx(TableGame()(np.ones((1, 6), bool))[0], abs=1e-4)
    assert values.plot_force(show=False) is not None
    assert values.plot_network(show=False) is not None


def test_shapley_values_go_through_with_their_names_and_budget():
    found = jf.shapley_values(TableGame(), budget=40, key=0)
    values = jf.to_shapiq(found)
    assert (values.index, values.estimation_budget, values.estimated) == ("SV", 40, True)
    assert values.values.tolist() == [values.baseline_value, *found.values]
    assert values.feature_names == list("abcdef")
    assert values.plot_force(np.array(values.feature_names), show=False) is not None
    with pytest.raises(ValueError, match="learn a spectrum"):
        jf.to_shapiq(found, "FSII")
