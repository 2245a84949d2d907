"""
Searching images
================

``Siamese`` trains a small network that puts images of the same class close together. The data is
real handwritten digits, collected by Alpaydin and Kaynak. Each is placed at random in a larger
frame, which defeats a comparison of pixels. This needs the extra ``torch``.
:doc:`The guide </images>` says more.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import nearwise as nw

digits = load_digits()
y, corners = digits.target, np.random.default_rng(0).integers(5, size=(len(digits.images), 2))
images = np.array(
    [
        np.pad(image, [(top, 4 - top), (left, 4 - left)])
        for image, (top, left) in zip(digits.images, corners, strict=True)
    ]
)
known, new = images[:1000], images[1000:]

network = nw.Siamese(patience=1, tol=0.2).fit(known, y[:1000])  # These settings stop it early.

# %%
# Look up the new images among the known ones, by their pixels and by the network.
pixels = images.reshape(len(images), -1)
results = {
    "pixels": nw.Index().add(pixels[:1000]).search(pixels[1000:], k=6)[1],
    "the network": nw.Index(network).add(known).search(new, k=6)[1],
}
_, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for (name, rows), ax in zip(results.items(), axes, strict=True):
    ax.imshow(np.block([[new[query], *known[rows[query]]] for query in range(5)]), cmap="gray_r")
    ax.axvline(11.5, color="C1")
    ax.set(title=f"A query, and its nearest images by {name}", xticks=[], yticks=[])
    print(
        f"By {name}, {np.mean(y[rows] == y[1000:, None]):.0%} of the results show the right digit."
    )
plt.show()
