from .allowed import own_refusal as own_refusal
from .allowed import pseudonymised as pseudonymised
from .allowed import pseudonymised_scan as pseudonymised_scan
from .allowed import segment_name as segment_name
from .key import Key as Key
from .key import make_key as make_key
from .key import read_key as read_key
from .words import own_words as own_words
