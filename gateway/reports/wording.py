"""The sentences of a report. The overlay, the SR and the terminal all use these."""

from collections.abc import Iterable

from gateway.results import NAMED_SIGNS, Finding, Outcome, Result, Sign, Triage

DISCLAIMER = "AI output for research use, not a diagnosis."
SCALE = "Scores run from 0 to 1 and flag from 0.5. They are not probabilities."

SIGN_NAMES = {
    Sign.PLEURAL_EFFUSION: "pleural effusion",
    Sign.PNEUMOTHORAX: "pneumothorax",
    Sign.ATELECTASIS: "atelectasis",
    Sign.FOCUS: "nodule or mass",
    Sign.INFILTRATION: "infiltration or consolidation",
    Sign.DISSEMINATION: "dissemination",
    Sign.CAVITY: "cavity",
    Sign.CALCIFICATION: "calcification",
    Sign.FRACTURE: "fracture",
    Sign.OTHER: "other abnormality",
}


def score_text(score: float) -> str:
    """Never rounds an unflagged score up to the flagging point."""
    return f"{min(score, 0.49) if score < 0.5 else score:.2f}"


def _listed(signs: Iterable[Sign]) -> str:
    return ", ".join(SIGN_NAMES[sign] for sign in signs)


def headline(result: Result) -> str:
    if result.outcome is Outcome.NOT_ANALYSED:
        return f"Not analysed: {result.reason}."
    if result.outcome is Outcome.NO_FINDINGS:
        return "Nothing flagged among the assessed signs."
    flagged = sorted(result.flagged, key=lambda sign: -result.flagged[sign].score)
    lead = "URGENT. " if result.triage is Triage.URGENT else ""
    return f"{lead}Flagged: {_listed(flagged) or 'an abnormality that fits no assessed sign'}."


def describe(finding: Finding) -> str:
    size = f"{finding.size_mm:.0f} mm" if finding.size_mm else None
    name = SIGN_NAMES[finding.sign].capitalize()
    return ", ".join(filter(None, (name, finding.side, size, f"score {score_text(finding.score)}")))


def caveats(result: Result, revision: int = 1) -> list[str]:
    """What a reader must know beside the headline."""
    lines = []
    if revision > 1:
        lines.append(f"Revision {revision}. It supersedes revision {revision - 1} for this study.")
    outlined = {finding.sign for finding in result.findings}
    if unplaced := [sign for sign in result.flagged if sign not in outlined]:
        lines.append(f"Flagged with no region of its own: {_listed(unplaced)}.")
    elif result.outcome is Outcome.FINDINGS and not outlined:
        lines.append("The image is flagged as a whole, with no region to outline.")
    if result.triage is Triage.CONFIDENTLY_NORMAL:
        lines.append("The study is under this site's threshold for ruling out normals.")
    return [*lines, *result.notes]


def scope(result: Result) -> list[str]:
    if result.outcome is Outcome.NOT_ANALYSED:
        return ["No sign was assessed."]
    others = [sign for sign in NAMED_SIGNS if sign not in result.assessed]
    lists = {"Assessed": _listed(result.assessed), "Not assessed": _listed(others)}
    return [f"{title}: {signs}." for title, signs in lists.items() if signs]


def agreement(result: Result) -> list[str]:
    return [
        f"{SIGN_NAMES[sign].capitalize()}: {score.agreeing} of {len(score.members)} networks agree."
        for sign, score in result.flagged.items()
    ]


def summary(result: Result, revision: int = 1) -> list[str]:
    numbered = (f"{n}. {describe(finding)}." for n, finding in enumerate(result.findings, start=1))
    return [
        headline(result),
        *numbered,
        *agreement(result),
        *caveats(result, revision),
        *scope(result),
    ]


def conclusion(result: Result, revision: int = 1) -> list[str]:
    return [*summary(result, revision), DISCLAIMER]
