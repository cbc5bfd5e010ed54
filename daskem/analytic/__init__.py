"""A return stroke's fields from theory: exact over perfect ground, and exact or approximate over soil."""

from daskem.analytic.fields import Fields, attenuation, cooray_rubinstein, exact_fields, norton, sommerfeld
from daskem.analytic.legs import Leg
from daskem.analytic.soil import Soil
from daskem.analytic.stroke import channel_legs

__all__ = [
    "Fields",
    "Leg",
    "Soil",
    "attenuation",
    "channel_legs",
    "cooray_rubinstein",
    "exact_fields",
    "norton",
    "sommerfeld",
]
