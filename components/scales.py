"""The heatmap's colour scales. Their thresholds are fixed, so any two heatmaps are comparable."""

from dataclasses import dataclass

from inference.results.tokens import RANK_BAND_ENDS

SURPRISAL_STEPS = (2, 4, 6, 8, 10, 12, 15, 18)
RANK_BAND_NAMES = ("1–10", "11–100", "101–1,000", "beyond")


@dataclass(frozen=True)
class Scale:
    """One colouring of the heatmap.

    `steps` are thresholds. A value's shade is `shades[n]`, where n counts the steps at or below the
    value, or on a `falling` scale, at or above it. `ends` label the two ends of the legend.
    """

    key: str
    name: str
    help: str
    ends: tuple[str, str]
    steps: tuple[float, ...]
    labels: tuple[str, ...]  # one for each shade
    shades: tuple[int, ...] = tuple(range(9))
    falling: bool = False
    unit: str = "bits"

    def band_of(self, value: float) -> int:
        """Count the steps that a value has reached or passed."""
        if self.falling:
            return sum(value <= step for step in self.steps)
        return sum(value >= step for step in self.steps)

    def shade_of(self, value: float | None) -> int:
        return 0 if value is None else self.shades[self.band_of(value)]

    def spelled(self, value: float) -> str:
        """Write a value with its unit. The Tokens scale has no values, and says "one token"."""
        if not self.labels:
            return "one token"
        if self.unit == "%":
            return f"{value:.1%}"
        return f"{value:.3f} {self.unit}" if self.unit else f"{value:,}"


def _percentages(*shares: float) -> tuple[str, ...]:
    return tuple(f"{share * 100:g}" for share in shares)


PROBABILITY_STEPS = (0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.001)
MASS_STEPS = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
ENTROPY_STEPS = (1, 2, 3, 4, 6, 8, 10, 12)

# It shows no number. Tokens take its two shades in turn.
TOKENS = Scale(
    key="turn",
    name="Tokens",
    help="The colour changes where one token ends and the next begins.",
    ends=("", ""),
    steps=(1,),
    labels=(),
    shades=(-4, 3),
    unit="",
)
SCALES = (
    Scale(
        "surprisal",
        "Surprisal",
        "Surprisal is in bits: each bit halves the chance that the model gave the token.",
        ("expected", "surprising"),
        SURPRISAL_STEPS,
        ("0", *map(str, SURPRISAL_STEPS)),
    ),
    Scale(
        "rank",
        "Rank band",
        "Rank is the token's place in the model's list of guesses.",
        ("top guess", "far down"),
        tuple(end + 1 for end in RANK_BAND_ENDS),
        RANK_BAND_NAMES,
        shades=(0, 3, 5, 8),
        unit="",
    ),
    Scale(
        "probability",
        "Probability",
        "Probability, in percent, is the chance that the model gave the token.",
        ("likely", "unlikely"),
        PROBABILITY_STEPS,
        _percentages(1, *PROBABILITY_STEPS),
        falling=True,
        unit="%",
    ),
    Scale(
        "mass_above",
        "Mass above",
        "Mass above, in percent, is the total chance of all likelier tokens.",
        ("in the lead", "in the tail"),
        MASS_STEPS,
        _percentages(0, *MASS_STEPS),
        unit="%",
    ),
    Scale(
        "entropy",
        "Entropy",
        "Entropy, in bits, is how unsure the model was before it saw the token.",
        ("sure", "unsure"),
        ENTROPY_STEPS,
        ("0", *map(str, ENTROPY_STEPS)),
    ),
    TOKENS,
)
SURPRISAL, RANK = SCALES[:2]

# A model rarely writes what would surprise it, so a reply needs finer steps than a text.
REPLY_STEPS = (0.9, 0.75, 0.6, 0.45, 0.3, 0.2, 0.1, 0.03)
REPLY = Scale(
    "probability",
    "Probability",
    "The chance, in percent, that the model gave the token that it wrote.",
    ("sure", "doubtful"),
    REPLY_STEPS,
    _percentages(1, *REPLY_STEPS),
    falling=True,
    unit="%",
)
HOSTED_SCALES = (REPLY, *(scale for scale in SCALES if scale.key != REPLY.key))
LENS_SCALE = Scale(
    "rank",
    "Rank",
    "A cell shows a layer's top guess. Its colour is the rank that the layer gives the real token.",
    ("first choice", "far down"),
    # These are the rank bands, but the first is split, so that rank 1 has a shade of its own.
    (2, *(end + 1 for end in RANK_BAND_ENDS)),
    ("1", "2–10", *RANK_BAND_NAMES[1:]),
    shades=(-8, -6, -4, -2, 0),
)

# For a difference in bits. Negative shades are blue, which no kind of colour blindness confuses
# with orange.
CHANGE = Scale(
    "change",
    "Change in surprisal",
    "Bits of surprisal in B, minus those in A.",
    ("B expects it", "A expects it"),
    (-8, -4, -2, -0.5, 0.5, 2, 4, 8),
    ("−8", "−4", "−2", "−½", "0", "+½", "+2", "+4", "+8"),
    shades=(-8, -6, -4, -2, 0, 2, 4, 6, 8),
)
KL_STEPS = (0.003, 0.01, 0.03, 0.1, 0.2, 0.5, 1, 3)
KL = Scale(
    "kl",
    "KL divergence",
    "KL, in nats, is how far all of B's guesses lie from A's, whichever token came.",
    ("the same", "changed"),
    KL_STEPS,
    ("0", *(f"{step:g}".removeprefix("0") for step in KL_STEPS)),
    unit="nats",
)


def scales_for(is_hosted: bool) -> tuple[Scale, ...]:
    """Return the colourings on offer, with the default first."""
    return HOSTED_SCALES if is_hosted else SCALES
