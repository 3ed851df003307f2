from .links import link_pseudonyms as link_pseudonyms
from .run import analyze_archive as analyze_archive
