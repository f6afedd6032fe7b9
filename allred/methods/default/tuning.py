"""Every tuned number of the default method's rules, but for those in a model folder's `Parameters`."""

from typing import NamedTuple


class Tuning(NamedTuple):
    """`_od` is optical density. A number without a unit is a ratio, a probability or a count."""

    neighbourhood_um: float = 40.0
    """The width of "nearby": a few cells each way."""
    counterstain_od: tuple[float, float] = (0.14, 0.25)
    """Red density of faint and strong blue nuclei. Faint ones give low peaks, blue cytoplasm false ones."""

    sharing_um: float = 16.0
    """Tumour cells come in groups, so a nucleus shares the map's value with those about a cell away."""
    surest_within_um: float = 120.0
    """The nuclei that set a nucleus's tumour limit: about a nest and the stroma beside it."""
    surest_power: int = 4
    """They weigh as this power of their probability, so that the surest decide."""

    unmarked_weight: float = 1.2
    """In a refit, all nuclei that have a call and no example weigh this much against the examples."""
    nucleus_look_weight: float = 0.35
    """The spread of each measure of the nuclei, beside that of all the network's features."""
    refit_ridge: float = 0.003
    """Keeps a refit from following single nuclei."""

    brown_od: float = 0.15
    """DAB above the surroundings that no noise or cast gives."""
    most_background_od: float = 0.2
    """More than this around a clearly stained nucleus is its own stain, spilled."""
    over_background: float = 2.0
    """Brown that stands out from its background by less may be a dried edge."""
    sure_positive: float = 0.4
    """Peak height times the probability of nuclear stain. So high, it is surely a stained nucleus."""
    sure_nearby: tuple[float, float] = (0.9, 1.2)
    """Such nuclei that a brown object needs near it or the average nucleus, if believed and if not."""
    bluest_trusted: float = 0.6
    """Blue density over red. No lesson makes a bluer nucleus stained against the network's word."""
    nearly_black_od: tuple[float, float] = (0.42, 0.58)
    """In a stained nucleus's clearest channel. So dark, DAB is grey, and would be unmixed as counterstain."""

    off_plane_share: tuple[float, float] = (-0.32, 0.18)
    """The colour of real stained nuclei lies within these. Green ink is below, and red ink above."""
    orange_red_over_green: tuple[float, float] = (0.2, 0.42)
    """In density, if pale and if as dark as ink. DAB stays above: 0.3 if thin and vivid, 0.5 if thick."""
    ink_od: float = 0.8
    """Ink and carbon are at least this dark. In every channel, it is black."""
    common_share: float = 0.3
    """An odd colour in this share of the objects nearby is no accident."""

    black_od: float = 1.0
    """The mean density of saturated nuclei on most scanners."""
    black_point_nuclei: int = 10
    """Fewer say nothing of the scanner."""
    extreme_percentile: float = 80.0
    """The darkest and the brownest nuclei are those above it, so that no single one decides."""
    notable_gain: float = 1.5
    """From here on, the correction moves nuclei by a grade, and is flagged."""
    gain_range: tuple[float, float] = (0.6, 2.4)
    """From a scanner that crushes its blacks to the palest one seen."""
    grey_blue_over_red: tuple[float, float] = (1.3, 1.5)
    """Blue density over red is about 2 in thin DAB, and near 1 once it saturates."""
    black_over_counterstain: float = 2.2
    """In red density, saturated nuclei are at least this much darker than blue ones."""

    tumor_doubt: tuple[float, float] = (0.75, 1.65)
    """Between these multiples of its limit, a probability is uncertain. The limit errs towards keeping."""
    stain_doubt: tuple[float, float] = (0.65, 1.25)
    """Between these multiples of the weak limit, DAB is uncertain."""


TUNING = Tuning()
