"""A second reader, and analyses that are the same each time."""

from dataclasses import replace
from unittest.mock import patch

from photopeak.server.storage import accounts
from tests.server.harness import Api, scripted_analysis

COLLEAGUE, PASSWORD = "colleague", "a long enough password"
_analyses = {}


class Colleague(Api):
    def __init__(self, site):
        accounts.set_password(site.store, COLLEAGUE, PASSWORD)
        self.client = site.browser()
        token = accounts.new_api_token(site.store, COLLEAGUE)
        self.client.headers["Authorization"] = f"Bearer {token}"


def scripted():
    """In place of the networks: `scripted_analysis`, worked out once for each study."""

    def analyse(study, *arguments, **options):
        key = study.pet.array.tobytes(), study.repairs, study.info
        if key not in _analyses:
            _analyses[key] = scripted_analysis(study, *arguments, **options)
        return replace(_analyses[key], study=study)

    return patch("photopeak.pipeline.analyse_study", analyse)


def what_stands(study):
    """All that a correction which gives no result must leave alone."""
    names = ("state", "category", "version", "options", "result", "versions", "exports", "files")
    return {name: study[name] for name in names}
