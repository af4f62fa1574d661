"""The sizes past which input is refused, so that one odd value cannot exhaust memory."""

MAX_TEXT_BYTES = 32_768
MAX_ID_BYTES = 2_048
MAX_ADS_IN_HIT = 10_000
MAX_COLUMNS = 1_000
MAX_LINE_BYTES = 4 << 20
MAX_NUMBER = 1e38
"""Models compute in 32-bit floats."""
