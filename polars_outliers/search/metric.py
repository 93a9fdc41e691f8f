"""How the distance between two points is measured."""

from enum import IntEnum


class Metric(IntEnum):
    EUCLIDEAN = 0
    MANHATTAN = 1
