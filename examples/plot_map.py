"""
Drawing a map
=============

``Isomap`` places rows in a plane without any labels, and can add new rows to a map that it has
drawn. The data is real handwritten digits of 8 by 8 pixels, collected by Alpaydin and Kaynak.
:doc:`The guide </maps>` describes the other kinds of map.
"""

import matplotlib.pyplot as plt
from matplotlib.offsetbox import AnnotationBbox, OffsetImage
from sklearn.datasets import load_digits

import nearwise as nw
from nearwise.report import plot_map

X, digit = load_digits(n_class=5, return_X_y=True)
isomap = nw.Isomap(n_neighbors=30)
places = isomap.fit_transform(X[30:])

# %%
# The dots are the fitted rows, and the digits only colour them. The small images are 30 new rows.
_, ax = plt.subplots(figsize=(7.5, 5), layout="constrained")
plot_map(places, digit[30:], ax=ax)
for image, place in zip(X[:30], isomap.transform(X[:30]), strict=True):
    picture = OffsetImage(image.reshape(8, 8), zoom=1.8, cmap="gray_r")
    ax.add_artist(AnnotationBbox(picture, place, pad=0.1))
plt.show()
