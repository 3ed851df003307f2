"""The demo's patient: two lung tumours, and two things that only look like them."""

import numpy as np

from photopeak.simulation.body import procedural_body
from photopeak.simulation.other_uptake import activate
from photopeak.simulation.physiology import healthy_scene
from photopeak.simulation.scanner import Scan, Scanner, scan
from photopeak.simulation.scene import Mass
from photopeak.simulation.tissues import Tissue

PLANTED = (
    Mass((-72, 18, -88), 44, suv=11, irregularity=0.12, heterogeneity=0.2, necrosis=0.4),
    Mass((78, 40, -140), 20, suv=6, irregularity=0.05),
)
_NOT_AVID = Mass((62, -5, -62), 24, suv=1.0, irregularity=0.1)
_SEED = 2026


def demo_scan() -> Scan:
    rng = np.random.default_rng(_SEED)
    scene = healthy_scene(procedural_body(rng, spacing_mm=2.5), rng)
    activate(scene, Tissue.MYOCARDIUM, 7, rng)
    scene.add_decoy(_NOT_AVID, rng)
    for tumour in PLANTED:
        scene.add_tumour(tumour, rng)
    return scan(scene, Scanner(), rng)
