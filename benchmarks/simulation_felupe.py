"""navlib's static solver beside FElupe's, on the same lattice, energy and loads.

    python benchmarks/simulation_felupe.py [MODEL]

Each is timed from the bare lattice until it is within 0.01 mm of its converged answer at every node; best of three.
"""

import argparse
import time

import felupe
import numpy as np
from felupe.math import cdya_il, det, dya, inv, transpose
from scipy.spatial import cKDTree

from navlib.io import read_model
from navlib.simulation.elasticity import CUSHION, KILOPASCAL, LEAST_FILL, TOUCHING, Body
from navlib.simulation.lattice import CORNERS
from navlib.simulation.loads import WEIGHT, Displaced, Fixed, Force, Gravity
from navlib.simulation.phantom import liver_phantom
from navlib.simulation.simulator import Simulator
from navlib.simulation.solid import solidify
from navlib.simulation.solver import solve

ACCURACY_MM = 0.01


def cushion(moduli):
    """navlib's resistance to collapse as a FElupe material: the energy is moduli * (1 - J / TOUCHING)^3."""

    def parts(gradient):
        ratio = det(gradient)
        squeeze = np.maximum(1 - ratio / TOUCHING, 0)
        slope, curvature = -3 * moduli * squeeze**2 / TOUCHING, 6 * moduli * squeeze / TOUCHING**2
        return transpose(inv(gradient)), ratio * slope, ratio**2 * curvature

    def stress(x):
        inverse, first, _ = parts(x[0])
        return [first * inverse, x[-1]]

    def elasticity(x):
        inverse, first, second = parts(x[0])
        return [(first + second) * dya(inverse, inverse) - first * cdya_il(inverse, inverse)]

    return felupe.Material(stress, elasticity)


def felupe_iterates(lattice, young, poisson, loads, cushioned=False, **options):
    """The seconds elapsed and the displacements after each Newton step. Loads must act on nodes."""
    start = time.perf_counter()
    order = cKDTree(2 * CORNERS - 1).query(felupe.Hexahedron().points)[1]  # of its corners and its Gauss points
    region = felupe.RegionHexahedron(felupe.Mesh(lattice.nodes, lattice.cells[:, order], "hexahedron"))
    field = felupe.FieldContainer([felupe.Field(region, dim=3)])
    fill, volumes = lattice.fill[:, order].T, region.dV

    forces, moves = np.zeros(lattice.nodes.shape), np.full(lattice.nodes.shape, np.nan)
    for load in loads:
        if isinstance(load, Gravity):
            masses = np.einsum("ag,gc->ca", region.h[..., 0], fill * volumes)
            np.add.at(forces, region.mesh.cells, WEIGHT * masses[..., None] * load.change)
            continue
        nodes = cKDTree(lattice.nodes).query(load.points)[1]
        if isinstance(load, Force):
            forces[nodes] += np.asarray(load.force) / len(nodes)
        else:
            moves[nodes] = load.displacement if isinstance(load, Displaced) else 0

    # The energy is linear in the modulus, so the integration weights can carry it along with the fill.
    region.dV = volumes * np.maximum(fill, LEAST_FILL) * young
    shear = KILOPASCAL / (2 * (1 + poisson))
    material = felupe.NeoHookeCompressible(mu=shear)
    solid = felupe.SolidBodyNearlyIncompressible(material, field, bulk=2 * shear * poisson / (1 - 2 * poisson))
    items = [solid, felupe.PointLoad(field, np.arange(len(forces)), values=forces)]
    held, iterates = ~np.isnan(moves.ravel()), []

    def check(dx, x, **_):
        iterates.append((time.perf_counter() - start, x[0].values.copy()))
        return np.abs(dx).max(), 0.0, np.abs(dx).max() < ACCURACY_MM / 10

    dofs = {"dof0": np.flatnonzero(held), "dof1": np.flatnonzero(~held), "ext0": moves.ravel()[held]}
    felupe.newtonraphson(items=items, check=check, verbose=0, maxiter=25, **dofs, **options)
    if cushioned:  # only now, as Newton's first long steps would not survive it
        items.append(felupe.SolidBody(cushion(CUSHION * shear / np.maximum(fill, LEAST_FILL)), field))
        felupe.newtonraphson(items=items, check=check, verbose=0, maxiter=25, **dofs, **options)
    return iterates


def problems(lattice):
    """The thick end is held, and the other is moved, pulled or left to sag, by about 30 mm."""
    centred = lattice.nodes - lattice.nodes.mean(axis=0)
    length, _, thickness = np.linalg.svd(centred, full_matrices=False)[2]
    along = centred @ length * np.sign(np.sum((centred @ length) ** 3))
    held = Fixed(lattice.nodes[along < np.quantile(along, 0.2)])
    end = lattice.nodes[along > np.quantile(along, 0.8)]
    tumour = np.linalg.norm(centred[lattice.cells[:, 0]], axis=1) < 30
    uneven = np.where(tumour, 20.0, 4.0)

    def scaled(young, poisson, load):
        """The load at the size that moves some node about 30 mm."""
        size = 1e-3
        for _ in range(3):
            size *= 30 / np.linalg.norm(solve(Body(lattice, young, poisson), [held, load(size)]), axis=1).max()
        return young, poisson, [held, load(size)]

    return {
        "lobe moved, Poisson 0.45": (3.0, 0.45, [held, Displaced(end, 30 * thickness)]),
        "force, tumour, Poisson 0.49": scaled(uneven, 0.49, lambda size: Force(end, size * thickness)),
        "gravity, Poisson 0.35": scaled(3.0, 0.35, lambda size: Gravity(size * thickness)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", help="default: the built-in liver")
    parser.add_argument("--pardiso", action="store_true", help="give FElupe Intel's solver (pip install pypardiso)")
    arguments = parser.parse_args()
    options = {}
    if arguments.pardiso:
        from pypardiso import spsolve

        options["solver"] = spsolve
    lattice = Simulator(solidify(*read_model(arguments.model or liver_phantom().liver))).lattice
    print(f"{len(lattice.nodes)} nodes, {len(lattice.cells)} cells")
    print(f"{'problem':30}{'largest mm':>12}{'apart mm':>10}{'navlib s':>10}{'FElupe s':>10}{'ratio':>8}")
    for name, (young, poisson, loads) in problems(lattice).items():
        seconds = theirs = np.inf
        for _ in range(3):
            start = time.perf_counter()
            body = Body(lattice, young, poisson)
            ours = solve(body, loads)
            seconds = min(seconds, time.perf_counter() - start)
            iterates = felupe_iterates(lattice, young, poisson, loads, **options)
            answer = iterates[-1][1]
            theirs = min(theirs, *(at for at, u in iterates if np.linalg.norm(u - answer, axis=1).max() <= ACCURACY_MM))
        cushioned = body.volume_ratios(ours).min() < TOUCHING
        if cushioned:  # FElupe is timed without this extra work, but the answers must be of the same energy
            answer = felupe_iterates(lattice, young, poisson, loads, cushioned, **options)[-1][1]
        largest, apart = (np.linalg.norm(u, axis=1).max() for u in (answer, ours - answer))
        note = "  cushion acts" * bool(cushioned) + "  navlib misses the accuracy" * bool(apart > ACCURACY_MM)
        print(f"{name:30}{largest:12.1f}{apart:10.4f}{seconds:10.3f}{theirs:10.2f}{theirs / seconds:8.1f}{note}")


if __name__ == "__main__":
    main()
