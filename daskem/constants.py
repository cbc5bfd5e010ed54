"""Constants of free space, in SI units (CODATA 2022)."""

C0 = 299_792_458.0
MU0 = 1.25663706127e-6
EPS0 = 1 / (MU0 * C0**2)
Z0 = MU0 * C0
