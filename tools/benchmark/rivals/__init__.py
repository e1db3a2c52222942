"""The programs that have a `kernels.py`, in the other Python libraries for kernels. Each has the same kernels.

A program is a function of its arrays, params and counts. It allocates its temporaries, and gives the call to time.
"""

CX = (0, 1, 0, -1, 0, 1, -1, -1, 1)
CY = (0, 0, 1, 0, -1, 1, 1, -1, -1)
OPPOSITE = (0, 3, 4, 1, 2, 7, 8, 5, 6)
WEIGHT = (4 / 9,) + (1 / 9,) * 4 + (1 / 36,) * 4
#: The unit of the sums of k-means, which are in fixed point.
UNIT = 4096.0
