"""Templates for the spectral and wavelet calculators of tsfresh. See `calculators`."""

from collections.abc import Callable, Sequence

from tellwhy.features.descriptions.units import (
    INDEX,
    DescriptionTemplate,
    format_steps,
    format_times,
)

WELCH_WINDOW = 256
SPECTRUM = {
    "centroid": "average speed of the rhythms in {series}, weighted by their strength",
    "variance": "how widely the rhythms in {series} range from slow to fast",
    "skew": "how far the rhythms in {series} crowd at slow speeds, with a tail of fast ones",
    "kurtosis": "how much the very fastest and slowest rhythms stand out in {series}",
}


def describe_fft_coefficient(attr: str, coeff: int) -> DescriptionTemplate:
    """`real` is the projection on a cosine, and `imag` on a negated sine."""
    if coeff == 0:
        part = {
            "abs": "size of the steady part",
            "real": "total of the steady part",
            "imag": "rising and falling share (always none) of the steady part",
            "angle": "direction of the steady part (0 if above zero, 180 if below)",
        }[attr]
        sentence = f"{part} of {{series}}, once all rhythms are taken out"
    else:
        wave = f"comes round {format_times(coeff)} over {{span}}"
        sentence = {
            "abs": f"strength of a rhythm in your {{quantity}} that {wave}",
            "real": f"match of your {{quantity}} to a wave that starts at its top and {wave}",
            "imag": f"match of your {{quantity}} to a wave that starts by falling and {wave}",
            "angle": f"how early the peaks are in a rhythm of your {{quantity}} that {wave}",
        }[attr]
    return sentence, "degrees" if attr == "angle" else "{unit}", "frequency, wave"


def describe_cwt_coefficient(coeff: int, w: int, widths: Sequence[int]) -> DescriptionTemplate:
    """The Mexican hat of scale `w` is positive for `w` steps on each side of its centre."""
    return (
        f"how much a burst of your {{quantity}}, about {format_steps(2 * w)} wide and centred "
        + ("on the first {step}" if coeff == 0 else f"{format_steps(coeff)} after the first")
        + ", stands out from the {steps} around it",
        INDEX,
        "wavelet, wave",
    )


TEMPLATES: dict[str, Callable[..., DescriptionTemplate]] = {
    "fft_coefficient": describe_fft_coefficient,
    "fft_aggregated": lambda aggtype: (SPECTRUM[aggtype], INDEX, "frequency, wave, spectrum"),
    "cwt_coefficients": describe_cwt_coefficient,
    "spkt_welch_density": lambda coeff: (
        f"smoothed power of a rhythm in your {{quantity}} that comes round {format_times(coeff)} "
        "over "
        f"{{span}} (or over {WELCH_WINDOW} {{steps}}, if there are more)",
        INDEX,
        "frequency, wave, squares",
    ),
    "fourier_entropy": lambda bins: (
        f"how varied in strength the rhythms in {{series}} are, when sorted into {bins} levels",
        INDEX,
        "frequency, wave, entropy",
    ),
}
