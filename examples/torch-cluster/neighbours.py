"""Finds the nearest neighbour of each of four points, on the GPU if there is one."""

import torch
from torch_cluster import knn_graph

device = "cuda" if torch.cuda.is_available() else "cpu"
points = torch.tensor([[0.0], [1.0], [10.0], [12.0]], device=device)
neighbours, centres = knn_graph(points, k=1).tolist()
assert dict(zip(centres, neighbours, strict=True)) == {0: 1, 1: 0, 2: 3, 3: 2}
