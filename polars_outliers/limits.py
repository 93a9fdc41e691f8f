"""The stated limits. docs/row-detectors.md and docs/collective.md list them for users."""

MAX_FEATURES = 4096
MAX_K = 1000
MAX_NEIGHBOUR_PAIRS = 1_000_000_000
MIN_GROUP_ROWS = 5
MAX_COMPONENTS = 128
MAX_CONDITIONAL_COLUMNS = 100
MAX_VALUE_COLUMNS = 64
MAX_BINS = 256
MAX_GROUPS = 2**22
MAX_WINDOWS = 20_000_000
# Squares of scaled values, summed over every feature, must stay finite.
LARGEST_VALUE = 1e100
YEARS = (-30_610_224_000 * 10**6, 221_845_392_000 * 10**6)  # 1000 and 9000, in microseconds
