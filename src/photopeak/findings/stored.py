"""Stored results, from this release or an earlier one, as the fields of today's `Result`."""

from typing import Any

from photopeak.errors import check_format

_Json = dict[str, Any]


def result_fields(stored: _Json) -> _Json:
    """The fields of a `Result`, from any version of `result.json` or `reviewed.json`."""
    check_format("The result", stored["schema_version"], 2)
    if "automatic" in stored:
        return _as_reviewed(result_fields(stored["automatic"]), stored)
    if stored["schema_version"] == 1:
        stored = _from_version_1(stored)
    findings = [*stored["lesions"], *stored["review_foci"], *stored["rejected"]]
    return stored | {"findings": sorted(findings, key=lambda one: one["id"])}


def _as_reviewed(automatic: _Json, stored: _Json) -> _Json:
    first = {one["id"]: one for one in automatic["findings"]}
    findings = [
        first.get(one["id"], {})
        | one["measured"]
        | one
        | {"is_added": one["origin"] == "added"}
        | ({"drawn_as": one["method"]} if one["threshold"] else {})
        | ({"before_redrawing": one["automatic"]} if one["threshold"] else {})
        for one in stored["findings"]
    ]
    raised = [*automatic["alerts"], *(stored.get("follow_up") or {}).get("alerts", ())]
    alerts = [
        {"acknowledgements": [later["acknowledged"]] if later["acknowledged"] else []}
        | later
        | {"code": alert["code"]}
        for alert, later in zip(raised, stored["alerts"], strict=True)
    ]
    reviewed = {key: stored[key] for key in stored.keys() & {"signature", "dismissed", "follow_up"}}
    return automatic | reviewed | {"findings": findings, "alerts": alerts}


def _from_version_1(stored: _Json) -> _Json:
    """It had no sites, and only sentences. Its reviews name a caution by its position."""
    # The lesions of a user's mask could lie anywhere.
    site = None if stored["settings"].get("is_edited") else "lung"
    checks = (stored.get("identity") or {}).items()
    return stored | {
        "schema_version": 2,
        "lesions": [lesion | {"site": site} for lesion in stored["lesions"]],
        "review_foci": [
            focus | {"site": None, "doubt": {"code": "unrecorded", "text": focus["reason"]}}
            for focus in stored["review_foci"]
        ],
        "rejected": [],
        "alerts": [
            *(
                {"kind": "identity", "code": name, "text": check["reason"]}
                for name, check in checks
                if name != "verdict" and check["verdict"] == "mismatch"
            ),
            *(
                {"kind": "caution", "code": str(position), "text": text}
                for position, text in enumerate(stored["cautions"], 1)
            ),
        ],
    }
