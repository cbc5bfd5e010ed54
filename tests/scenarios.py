"""Small scenarios that tests share."""

from daskem import Scenario


def town(boundary="open", **changes):
    """About 24 × 20 × 12 cells with two buildings, an off-grid channel, and every kind of output."""
    layers = {"layers": 4} if boundary == "open" else {}
    keys = {
        "duration": "1.2 us",
        "domain": {"size": [240, 200, 120], "cell": 10, "boundary": boundary, **layers},
        "materials": {"concrete": {"eps_r": 6, "mu_r": 1.13, "sigma": 0.005}},
        "buildings": [
            {"at": [52, 31], "size": [44, 37], "height": 63, "material": "concrete"},
            {"footprint": [[-80, -60], [-30, -70], [-50, -20]], "height": 40, "material": "pec"},
        ],
        "channel": {
            "at": [3, -4],
            "model": "mtle",
            "speed": 1.5e8,
            "height": 3000,
            "decay": 2000,
            "current": {"kind": "heidler", "amplitude": "10 kA", "tau1": "0.4 us", "tau2": "20 us", "n": 2},
        },
        "probes": [
            {"name": "street", "at": [-33, 47], "z": 12, "derivatives": True},
            {"name": "inside", "at": [50, 30], "z": 30},
            {"name": "corner", "at": [120, -100], "z": 120},
            {"name": "ground", "at": [-120, 100], "z": 0},
        ],
        "snapshots": [
            {"name": "plan", "z": 33, "every": "0.25 us"},
            {"name": "volume", "times": ["1 us"], "fields": ["Ez", "Hx"], "stride": 2},
        ],
        "peaks": [{"name": "street", "z": 12, "fields": ["E", "H", "dHdt"]}],
    }
    return Scenario.from_dict(keys | changes)


SOIL = {
    "materials": {
        "concrete": {"eps_r": 6, "mu_r": 1.13, "sigma": 0.005},
        "soil": {
            "eps_r": 10,
            "sigma": 0.002,
            "poles": [{"delta_eps": 30, "tau": 1e-7}, {"delta_eps": 90, "tau": 2e-6}],
        },
    },
    "ground": {"material": "soil"},
}
