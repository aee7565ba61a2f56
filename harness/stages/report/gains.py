"""The gain from a modality, in words and as a table."""

from harness.stages.report import words
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.stages.report.tables import Table, difference


def gain_findings(board: ShownLeaderboard) -> list[str]:
    """What the further evidence did for each model, a sentence for each condition that it is added to."""
    sentences = []
    for baseline in dict.fromkeys(pair["baseline_evidence"] for pair in board.gains):
        pairs = [pair for pair in board.gains if pair["baseline_evidence"] == baseline and pair["low"] is not None]
        if not pairs:
            continue
        clear = [pair for pair in pairs if pair["clear"]]
        helped = [pair["model"] for pair in clear if board.sign * (pair["difference"] or 0) > 0]
        harmed = [pair["model"] for pair in clear if pair["model"] not in helped]
        by_verb = {"helped": helped, "harmed": harmed}
        effects = [f"clearly {verb} {words.listed(models)}" for verb, models in by_verb.items() if models]
        effect = ", and ".join(effects) or "made no clear difference; that does not show it makes none"
        patients = words.plural(pairs[0]["eligible"], "patient")
        sentences.append(f"On the same {patients}, adding {words.added(pairs[0])} {effect}.")
    return sentences


def gain_table(board: ShownLeaderboard) -> Table:
    return [
        {"Model": pair["model"], "Adding": words.added(pair), "Patients": words.patients(pair["eligible"])}
        | {"Without": words.score(pair["baseline_value"]), "With": words.score(pair["value"])}
        | difference(board, pair, "Gain")
        for pair in board.gains
    ]
