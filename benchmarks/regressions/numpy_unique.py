"""The inverse that `unique` gives along an axis has one number for each row."""

import numpy as np

_, inverse = np.unique([[5, 6], [0, 1], [5, 6]], axis=0, return_inverse=True)
assert inverse.shape == (3,), f"the inverse has the shape {inverse.shape}"
