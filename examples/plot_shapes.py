"""
Searching 3D shapes
===================

``ShapeIndex`` recognises a body in a pose that it has not seen. The meshes here are synthetic:
three kinds of tube, each bent by a random amount. This needs the extra ``shapes``.
:doc:`The guide </shapes>` shows the same search on human bodies.
"""

import matplotlib.pyplot as plt
import numpy as np
import trimesh

from nearwise.shapes import ShapeIndex, SpectralDescriptor


def tube(n_bulges, bend):
    height = np.linspace(-1, 1, 25)
    radius = (0.17 - 0.06 * np.cos(np.pi * n_bulges * (height + 1))) * (np.abs(height) < 1)
    mesh = trimesh.creation.revolve(np.column_stack([radius, height]), sections=10)
    x, y, z = mesh.vertices.T
    arm = x + 1 / bend
    return np.column_stack(
        [arm * np.cos(bend * z) - 1 / bend, y, arm * np.sin(bend * z)]
    ), mesh.faces


kinds, bends = np.repeat([1, 2, 3], 5), np.random.default_rng(0).uniform(0.1, 1.2, 15)
meshes = [tube(kind, bend) for kind, bend in zip(kinds, bends, strict=True)]
index = ShapeIndex(SpectralDescriptor(n_jobs=1)).fit(meshes, kinds)

# %%
# Search for a tube with two bulges that is bent further than any in the index.
query = tube(2, bend=1.5)
[distances], [matches] = index.search([query], k=6)
print("The bulges of the six nearest tubes:", kinds[matches])

_, axes = plt.subplots(1, 7, figsize=(9, 2.8), sharex=True, sharey=True, layout="constrained")
titles = ["query", *(f"distance {distance:.2f}" for distance in distances)]
shown = [query, *(meshes[match] for match in matches)]
for (vertices, faces), title, ax in zip(shown, titles, axes, strict=True):
    ax.triplot(vertices[:, 0], vertices[:, 2], faces, linewidth=0.4)
    ax.set_title(title, fontsize=10)
    ax.set_aspect("equal")
    ax.axis("off")
plt.show()
