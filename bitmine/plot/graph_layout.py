"""Deterministic node placement and edge routing for small graphs.

Nodes are axis-aligned boxes. `centers` and `sizes` have one (x, y) row per node, `edges` one
(source, target) row per edge, and `canvas_size` is (width, height). All lengths are in inches.
"""

import numpy as np

_ITERATION_COUNT = 150
_NODE_GAP = 0.2
_EDGE_CLEARANCE = 0.05  # Less than half of _NODE_GAP, so that an edge fits between any two nodes.
_CORNER_SIGNS = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])


def compute_stress_layout(
    edges: np.ndarray, sizes: np.ndarray, canvas_size: np.ndarray
) -> np.ndarray:
    """Return centers whose distances approximate the graph distances, without overlaps."""
    distances = _compute_graph_distances(edges, len(sizes))
    roots = np.isfinite(distances).argmax(axis=1)
    components = sorted((np.flatnonzero(roots == root) for root in np.unique(roots)), key=len)[::-1]
    layouts = [_minimize_stress(distances[np.ix_(nodes, nodes)]) for nodes in components]
    centers = np.empty(sizes.shape)
    centers[np.concatenate(components)] = _pack_components(layouts, canvas_size)
    margin = np.minimum(sizes.max(axis=0) / 2 + _NODE_GAP, canvas_size / 4)
    extent = np.ptp(centers, axis=0)
    normalized = (centers - centers.min(axis=0) - extent / 2) / np.maximum(extent, 2)
    centers = canvas_size / 2 + normalized * (canvas_size - 2 * margin)
    return _remove_overlaps(centers, sizes, canvas_size)


def compute_layered_layout(
    edges: np.ndarray, layers: np.ndarray, sizes: np.ndarray, canvas_size: np.ndarray
) -> np.ndarray:
    """Return centers in three columns, given each node's layer: 0, 1 or 2 from left to right.

    The barycenter heuristic orders each column to reduce edge crossings.
    """
    adjacency = np.eye(len(sizes)) * 1e-3
    adjacency[edges[:, 0], edges[:, 1]] = adjacency[edges[:, 1], edges[:, 0]] = 1
    y = np.linspace(canvas_size[1], 0, len(sizes))
    for layer in [1, 0] * 8 + [2]:
        nodes = np.flatnonzero(layers == layer)
        weights = adjacency[nodes] * (layers != 2)
        nodes = nodes[np.argsort(weights @ y / weights.sum(axis=1), kind="stable")]
        slots = sizes[nodes, 1] + (canvas_size[1] - sizes[nodes, 1].sum()) / max(1, len(nodes))
        y[nodes] = slots.cumsum() - slots / 2
    left_width, right_width = (sizes[layers == layer, 0].max(initial=0) for layer in (0, 2))
    left, right = left_width + _EDGE_CLEARANCE, canvas_size[0] - right_width - _EDGE_CLEARANCE
    half_widths = sizes[:, 0] / 2
    x = np.choose(layers, [left - half_widths, left + 0.7 * (right - left), right + half_widths])
    return np.column_stack([x, y])


def route_edge(edge: np.ndarray, centers: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the vertices of a shortest path between the edge's nodes that avoids all others.

    The path is found in the visibility graph of the corners of the nodes that block it, which is
    extended until no further node does. If overlapping nodes leave no path, it is straight.
    """
    half_sizes = sizes / 2 + _EDGE_CLEARANCE
    is_ignored = np.isin(np.arange(len(sizes)), edge)
    is_obstacle, path = np.zeros(len(sizes), bool), centers[edge]
    while True:
        is_crossed = _find_crossings(path[:-1], path[1:], centers, half_sizes).any(axis=0)
        if not (is_new := is_crossed & ~is_ignored & ~is_obstacle).any():
            return path
        is_obstacle |= is_new
        obstacles = centers[is_obstacle], half_sizes[is_obstacle]
        corners = obstacles[0][:, None] + (obstacles[1][:, None] + 1e-3) * _CORNER_SIGNS
        vertices = np.concatenate([centers[edge], corners.reshape(-1, 2)])
        is_blocked = _find_crossings(vertices[:, None], vertices, *obstacles).any(axis=-1)
        lengths = np.where(is_blocked, np.inf, np.linalg.norm(vertices[:, None] - vertices, axis=2))
        np.fill_diagonal(lengths, 0)
        remaining = _compute_shortest_paths(lengths.copy())[1]
        if np.isinf(remaining[0]):
            return centers[edge]
        np.fill_diagonal(lengths, np.inf)
        indices = [0]
        while indices[-1] != 1:
            lengths[:, indices[-1]] = np.inf
            indices.append(int((lengths[indices[-1]] + remaining).argmin()))
        path = vertices[indices]


def _find_crossings(
    starts: np.ndarray, ends: np.ndarray, centers: np.ndarray, half_sizes: np.ndarray
) -> np.ndarray:
    """Return whether each segment intersects each box (the last axis), by separating axes."""
    half_segments = ((ends - starts) / 2)[..., None, :]
    offsets = ((ends + starts) / 2)[..., None, :] - centers
    overlaps_on_axes = (abs(offsets) < half_sizes + abs(half_segments)).all(axis=-1)
    normals = half_segments[..., ::-1] * [1, -1]
    radii = (abs(normals) * half_sizes).sum(axis=-1)
    return overlaps_on_axes & (abs((offsets * normals).sum(axis=-1)) <= radii)


def _compute_shortest_paths(lengths: np.ndarray) -> np.ndarray:
    """Floyd-Warshall. Overwrites `lengths`, the matrix of edge lengths."""
    for node in range(len(lengths)):
        np.minimum(lengths, lengths[:, node, None] + lengths[node], out=lengths)
    return lengths


def _compute_graph_distances(edges: np.ndarray, node_count: int) -> np.ndarray:
    lengths = np.full((node_count, node_count), np.inf)
    # Edges at a high-degree node are longer, so that its neighbors fit around it.
    degrees = np.bincount(edges.ravel())[edges].max(axis=1)
    lengths[edges[:, 0], edges[:, 1]] = lengths[edges[:, 1], edges[:, 0]] = 0.7 + degrees / 10
    np.fill_diagonal(lengths, 0)
    return _compute_shortest_paths(lengths)


def _minimize_stress(distances: np.ndarray) -> np.ndarray:
    """Stress majorization from six seeded starts. The principal axis of the best is horizontal."""
    weights = np.divide(1, distances**2, out=np.zeros_like(distances), where=distances > 0)
    inverse_laplacian = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights, hermitian=True)
    layouts = np.random.default_rng(0).random((6, len(distances), 2)) @ np.array([1, 1j])
    for _ in range(_ITERATION_COUNT):
        differences = layouts[:, :, None] - layouts[:, None]
        lengths = np.maximum(abs(differences), 1e-9)
        layouts = (differences * (weights * distances / lengths)).sum(axis=2) @ inverse_laplacian
    best = layouts[(weights * (lengths - distances) ** 2).sum(axis=(1, 2)).argmin()]
    best = best * np.exp(-0.5j * np.angle((best**2).sum()))
    return np.column_stack([best.real - best.real.min(), best.imag - best.imag.min()])


def _pack_components(layouts: list[np.ndarray], canvas_size: np.ndarray) -> np.ndarray:
    """Shelf packing, with the shelf width that best matches the canvas's aspect ratio."""

    def pack_shelves(shelf_width: float) -> np.ndarray:
        packed, corner, shelf_height = [], np.zeros(2), 0.0
        for layout in layouts:
            extent = layout.max(axis=0) + np.array([1.8, 0.9])
            if corner[0] and corner[0] + extent[0] > shelf_width:
                corner, shelf_height = np.array([0, corner[1] + shelf_height]), 0.0
            packed.append((layout + corner) * [1, -1])
            corner[0], shelf_height = corner[0] + extent[0], max(shelf_height, extent[1])
        return np.concatenate(packed)

    packings = map(pack_shelves, np.geomspace(2, 60, 30))
    return min(packings, key=lambda centers: ((np.ptp(centers, axis=0) + 1) / canvas_size).max())


def _remove_overlaps(centers: np.ndarray, sizes: np.ndarray, canvas_size: np.ndarray) -> np.ndarray:
    """Move each overlapping pair apart along the axis of minimum overlap."""
    min_distances = (sizes[:, None] + sizes) / 2 + _NODE_GAP
    tie_breakers = np.sign(np.subtract.outer(*[np.arange(len(sizes))] * 2))[:, :, None]
    for _ in range(2 * _ITERATION_COUNT):
        differences = centers[:, None] - centers + 1e-6 * tie_breakers
        overlaps = (min_distances - abs(differences)) * abs(tie_breakers)
        min_overlaps = overlaps.min(axis=2, keepdims=True)
        if min_overlaps.max() < 0.01:
            break
        forces = np.sign(differences) * np.where(overlaps == min_overlaps, min_overlaps.clip(0), 0)
        centers = (centers + 0.4 * forces.sum(axis=1)).clip(sizes / 2, canvas_size - sizes / 2)
    return centers
