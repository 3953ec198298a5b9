"""Table I of Barnard, "Maximum Leave-one-out Likelihood for Kernel Density Estimation"."""

from flows.jobs.reproduce.sweeps import NO_FLOOR
from flows.summary import Record

PAPER = "paper"

_METHODS = ("lcv", "localp", "local", "hall", NO_FLOOR, "gaussian")
# The paper calls the image rows "VS" and numbers them, in this order.
_IMAGES = [
    ("BRICKFACE", 5, 297, 5.7392, 4.7743, 4.8511, 8.5778, 5.0618, 8.2155),
    ("SKY", 5, 300, 8.3679, 7.5953, 7.3949, 13.2202, 7.0653, 8.8257),
    ("FOLIAGE", 5, 299, 6.0426, 4.0075, 4.1183, 10.5294, 4.0914, 8.6148),
    ("CEMENT", 5, 300, 7.1626, 5.4190, 5.8222, None, 5.1394, 8.7665),
    ("WINDOW", 5, 298, 6.6018, 4.3974, 4.1763, None, 4.2539, 8.7621),
    ("PATH", 5, 292, 6.8485, 6.1951, 6.5128, 6.9231, 5.7538, 8.6636),
    ("GRASS", 5, 300, 8.4700, 7.7218, 7.7265, 12.3537, 7.5359, 8.7661),
]
_TIMIT = [
    ("eh", 5, 500, 7.5537, 7.6381, 7.5715, 7.8968, 7.1809, 8.4228),
    ("f", 5, 500, 8.0834, 8.0427, 8.0455, 8.7798, 7.8688, 8.0598),
    ("m", 5, 500, 7.5707, 7.5401, 7.5382, 8.0619, 7.2962, 8.3426),
    ("ay", 5, 500, 7.3585, 7.3800, 7.2856, 7.6419, 7.0629, 8.3153),
    ("sil", 5, 500, 8.1805, 8.1751, 8.1451, 9.0109, 7.9337, 8.3599),
]
_DT = [
    ("0", 5, 500, 9.4375, 9.2581, 9.2068, 10.3715, 8.7871, 9.5902),
    ("1", 5, 500, 9.2841, 8.9847, 8.9544, 10.4290, 8.6347, 9.4482),
    ("2", 5, 500, 8.8123, 8.6066, 8.6213, 9.9735, 8.1686, 9.3996),
    ("3", 5, 500, 9.6525, 9.4852, 9.5097, 10.4898, 9.0139, 9.6425),
    ("4", 5, 500, 9.2758, 9.1036, 9.0993, 10.1581, 8.5998, 9.4869),
    ("6", 5, 500, 9.3038, 9.1186, 9.1455, 10.1808, 8.6651, 9.3935),
    ("0", 10, 500, 15.0478, 15.3535, 14.2261, 14.9965, 11.7518, 14.8114),
    ("1", 10, 500, 14.8897, 15.3749, 14.0206, 15.2921, 11.6279, 14.8711),
    ("0", 5, 1000, 9.3753, 9.1197, 9.1358, 10.9304, 8.8658, 9.5986),
    ("1", 5, 1000, 9.2580, 8.9730, 8.9839, 10.3653, 8.7005, 9.5069),
]


def _cells(source: str, rows: list) -> list[Record]:
    """In the form of a sweep's results, with the source in place of the protocol."""
    return [
        {"class": label, "dims": dims, "samples": samples, "protocol": source}
        | {"method": method, "entropy": entropy}
        for label, dims, samples, *entropies in rows
        for method, entropy in zip(_METHODS, entropies, strict=True)
    ]


IMAGE_CELLS = _cells(PAPER, _IMAGES)
SPEECH_CELLS = _cells(f"{PAPER}, TIMIT", _TIMIT) + _cells(f"{PAPER}, DT", _DT)
