"""Units of measure, each with what it measures and its size in that dimension's base unit, and words of scale."""

from typing import NamedTuple


class UnitOfMeasure(NamedTuple):
    dimension: str
    size: float
    zero: float = 0.0
    """Where its zero lies in the base unit, as for Fahrenheit."""


# A name that ends in * also has a plural in -s.
_SIZES: dict[str, dict[str, float]] = {
    "share": {"%|percent|per cent|pct|percentage point*|pp": 0.01, "bp|basis point*": 1e-4, "‰": 1e-3, "ppm": 1e-6},
    "mass": {
        "ng|nanogram*": 1e-9,
        "mcg|µg|μg|ug|microgram*": 1e-6,
        "mg|milligram*": 1e-3,
        "g|gm|gram*|gramme*": 1,
        "kg*|kilo*|kilogram*": 1e3,
        "tonne*|ton*|metric ton*": 1e6,
        "oz|ounce*": 28.349523,
        "lb*|pound*": 453.59237,
    },
    "length": {
        "nm|nanometer*|nanometre*": 1e-9,
        "µm|μm|micron*|micrometer*|micrometre*": 1e-6,
        "mm|millimeter*|millimetre*": 1e-3,
        "cm|centimeter*|centimetre*": 0.01,
        "m|meter*|metre*": 1,
        "km|kilometer*|kilometre*": 1e3,
        "inch|inches": 0.0254,
        "ft|foot|feet": 0.3048,
        "yd*|yard*": 0.9144,
        "mi|mile*": 1609.344,
    },
    "area": {
        "m²|m2|sq m|square meter*|square metre*": 1,
        "km²|km2|sq km|square kilometer*|square kilometre*": 1e6,
        "ft²|sq ft|sq. ft|square foot|square feet": 0.09290304,
        "sq mi|square mile*": 2589988.11,
        "acre*": 4046.8564,
        "ha|hectare*": 1e4,
    },
    "volume": {
        "ml|cc|milliliter*|millilitre*": 1e-3,
        "cl": 0.01,
        "dl": 0.1,
        "l|liter*|litre*": 1,
        "tsp|teaspoon*": 0.004928922,
        "tbsp|tablespoon*": 0.014786765,
        "fl oz|fluid ounce*": 0.02957353,
        "cup*": 0.23658824,
        "pint*": 0.47317647,
        "quart*": 0.94635295,
        "gal|gallon*": 3.7854118,
    },
    "duration": {
        "ms|millisecond*": 1e-3,
        "sec*|second*": 1,
        "min*|minute*": 60,
        "h|hr*|hour*": 3600,
        "day*|calendar day*": 86400,
        "wk*|week*": 604800,
        "month*": 2629800,
        "yr*|year*": 31557600,
        "decade*": 315576000,
        "centuries": 3155760000,
    },
    "working time": {"business day*|working day*": 1},
    "speed": {"km/h|kph|kmh|kilometers per hour|kilometres per hour": 1, "mph|miles per hour": 1.609344, "m/s": 3.6},
    "data": {
        "byte*": 1,
        "kb|kilobyte*": 1e3,
        "mb|megabyte*": 1e6,
        "gb|gigabyte*": 1e9,
        "tb|terabyte*": 1e12,
        "kib": 2**10,
        "mib": 2**20,
        "gib": 2**30,
        "tib": 2**40,
    },
    "data rate": {"kbps|kbit/s": 1e3, "mbps|mbit/s": 1e6, "gbps|gbit/s": 1e9},
    "frequency": {"hz|hertz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9},
    "power": {"w|watt*": 1, "kw|kilowatt*": 1e3, "mw|megawatt*": 1e6, "gw|gigawatt*": 1e9, "hp|horsepower": 745.7},
    "energy": {"wh": 1, "kwh|kilowatt-hour*": 1e3, "mwh": 1e6, "gwh": 1e9, "kcal|calorie*": 1.16222, "kj": 0.277778},
    "voltage": {"mv": 1e-3, "v|volt*": 1, "kv": 1e3},
    "pressure": {"kpa": 1, "mpa": 1e3, "psi": 6.894757, "mmhg": 0.133322},
    "dollars": {"$|us$|usd|dollar*|us dollar*": 1, "cent*|¢": 0.01},
    "euros": {"€|eur|euro*": 1},
    "sterling": {"£|gbp|pounds sterling": 1, "pence": 0.01},
    "yen or yuan": {"¥|jpy|yen|cny|rmb|yuan": 1},
    "rupees": {"₹|inr|rupee*": 1},
    "francs": {"chf|franc*": 1},
}
_TEMPERATURES = {
    "°c|° c|℃|celsius|degree* c|degree* celsius|degree* centigrade": UnitOfMeasure("temperature", 1),
    "°f|° f|℉|fahrenheit|degree* f|degree* fahrenheit": UnitOfMeasure("temperature", 5 / 9, -160 / 9),
    "kelvin": UnitOfMeasure("temperature", 1, -273.15),
}
_BY_NAMES = _TEMPERATURES | {
    names: UnitOfMeasure(dimension, size) for dimension, sizes in _SIZES.items() for names, size in sizes.items()
}

UNITS = {
    name.replace("*", plural): unit
    for names, unit in _BY_NAMES.items()
    for name in names.split("|")
    for plural in ("", "s")
}
"""By lower-case name."""

# A name that ends in * stands for each of its endings. "Billion" is left to English, where it is a thousand million.
_SCALE_NAMES = {
    12: "dozen*",
    1e2: "hundred|hundreds|百",
    1e3: "thousand|thousands|tausend|tsd|duizend|tysi*|tys|ribu|nghìn|тысяч*|тыс|тисяч*|千|천|हज़ार|हजार|ألف|آلاف",
    1e4: "万|萬|만",
    1e5: "hundred thousand|lakh|lakhs|लाख|十万",
    1e6: "million*|mn|mio|mln|millón|millones|milhão|milhões|milion*|miljoen*|miljon*|milyon|juta|triệu|миллион*|млн"
    "|мільйон*|百万|百萬|백만|مليون|ملايين",
    1e7: "crore|crores|करोड़|千万|千萬|천만",
    1e8: "hundred million|亿|億|억",
    1e9: "billion|billions|bn|milliard*|mrd|mld|mil millones|mil milhões|bilhão|bilhões|miliard*|miljard*|milyar|miliar"
    "|tỷ|миллиард*|млрд|мільярд*|十亿|十億|अरब|مليار*",
    1e11: "hundred billion|千亿|千億",
    1e12: "trillion|trillions|tn|billionen|billón|billones|trilhão|trilhões|bilion*|biljoen*|trilyon|triliun|триллион*"
    "|трлн|万亿|兆|조|تريليون",
}
SCALES = {name: scale for scale, names in _SCALE_NAMES.items() for name in names.split("|")}
"""By lower-case name."""
