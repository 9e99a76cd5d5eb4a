"""LTE's tables and link adaptation."""
# Compiled: see docs/compiled.md.

from bisect import bisect_left
from math import exp, log10, pow

HARQ_ATTEMPTS = 4
SYMBOLS_PER_RB = 12 * 12  # 12 subcarriers; two of 14 symbols carry reference signals
SR_BYTES = 40  # our assumption: the backlog that a base station reads into a one-bit request

#: Bits a symbol for CQI 1 to 15 (TS 36.213 table 7.2.3-1).
CQI_BITS = (
    0.1523, 0.2344, 0.3770, 0.6016, 0.8770, 1.1758, 1.4766, 1.9141,
    2.4063, 2.7305, 3.3223, 3.9023, 4.5234, 5.1152, 5.5547,
)  # fmt: skip
#: Our assumption: a CQI has 10% block errors 3 dB above its Shannon limit.
CQI_SINR_DB = tuple([10 * log10(pow(2, bits) - 1) + 3 for bits in CQI_BITS])
_ERROR_SLOPE_PER_DB = 3.0  # our assumption: errors fall from 90% to 10% within 1.5 dB

TARGET_ERRORS = 0.1
_STEP_DOWN_DB = 0.5
_STEP_UP_DB = _STEP_DOWN_DB * TARGET_ERRORS / (1 - TARGET_ERRORS)
# Or the loop winds up while the CQI is at either end of the table.
_LEAST_OFFSET_DB = -30.0
_MOST_OFFSET_DB = 3.0

#: The most bytes that each buffer index stands for (TS 36.321 table 6.1.3.1-1).
BUFFER_BYTES = (
    0, 10, 12, 14, 17, 19, 22, 26, 31, 36, 42, 49, 57, 67, 78, 91, 107, 125, 146, 171, 200, 234,
    274, 321, 376, 440, 515, 603, 706, 826, 967, 1132, 1326, 1552, 1817, 2127, 2490, 2915, 3413,
    3995, 4677, 5476, 6411, 7505, 8787, 10287, 12043, 14099, 16507, 19325, 22624, 26487, 31009,
    36304, 42502, 49759, 58255, 68201, 79846, 93479, 109439, 128125, 150000, 150001,
)  # fmt: skip


def cqi_for(sinr_db: float) -> int:
    """The highest that this SINR is enough for, or 1."""
    needs_db: tuple[float, ...] = CQI_SINR_DB
    low = 1
    high: int = len(needs_db)
    while low < high:
        middle = (low + high + 1) // 2
        needed_db: float = needs_db[middle - 1]
        if sinr_db >= needed_db:
            low = middle
        else:
            high = middle - 1
    return low


def decodable_groups(snr_db: float, group_bytes: float) -> float:
    """The most that a sender with this SNR on one group can spread its power over, at CQI 1.

    That is whole groups or, if it is less than one, whole resource blocks, and at least one.
    """
    groups: float = pow(10, (snr_db - CQI_SINR_DB[0]) / 10)
    blocks_per_group = group_bytes * 8 / SYMBOLS_PER_RB
    if groups >= 1:
        return groups // 1
    return max(1.0, groups * blocks_per_group // 1) / blocks_per_group


def block_bytes(groups: float, group_bytes: float, cqi: int) -> int:
    bits: float = CQI_BITS[cqi - 1]
    return int(groups * group_bytes * bits)


def cqi_to_carry(size: int, groups: float, group_bytes: float) -> int:
    """The least CQI at which a block of that size fits."""
    return bisect_left(CQI_BITS, size / (groups * group_bytes)) + 1


def buffer_index(backlog_bytes: int) -> int:
    return bisect_left(BUFFER_BYTES, backlog_bytes, 0, len(BUFFER_BYTES) - 1)


def block_error(cqi: int, sinr_db: float) -> float:
    needed_db: float = CQI_SINR_DB[cqi - 1]
    margin_db = sinr_db - needed_db
    return 1 / (1 + 9 * exp(_ERROR_SLOPE_PER_DB * margin_db)) if margin_db < 20 else 0.0


def outer_loop(offset_db: float, decoded: bool) -> float:
    """The next SINR offset, after a block's first attempt."""
    if decoded:
        return offset_db + _STEP_UP_DB if offset_db < _MOST_OFFSET_DB else offset_db
    return offset_db - _STEP_DOWN_DB if offset_db > _LEAST_OFFSET_DB else offset_db
