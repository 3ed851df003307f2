from .destination import Destination as Destination
from .destination import SetAsideWarning as SetAsideWarning
from .destination import check_same_key as check_same_key
from .ledger import digest_of as digest_of
from .ledger import key_ids_in as key_ids_in
from .ledger import stored_value as stored_value
from .workspace import BusyFolderWarning as BusyFolderWarning
from .workspace import alone_in as alone_in
