"""A MiniLM probe on OS and TTNT, against sentence-transformers under a scikit-survival head; and the heads alone.

Needs the `foundation` extra and `pip install sentence-transformers`.
"""

import json
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from measure import command, show, usage
from sklearn.linear_model import LogisticRegressionCV

from harness.store.evidence import TaskEvidence
from harness_plugins.baselines.heads import RidgeLogistic

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TASKS, SUBJECTS = ("os_lung", "ttnt_lung"), 300

# It embeds each record once for both tasks, and tunes over 5 penalties where we try up to 12.
PEER = """
import json, sys, time, warnings
import numpy as np
from sentence_transformers import SentenceTransformer
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

warnings.simplefilter("ignore")
given = json.load(open(sys.argv[1]))
vectors = SentenceTransformer(sys.argv[2]).encode(given["texts"])
for rows, days, event in given["development"]:
    features = StandardScaler().fit(vectors[rows]).transform(vectors)
    search = GridSearchCV(CoxPHSurvivalAnalysis(), {"alpha": np.logspace(0, 4, 5)}, cv=5)
    search.fit(features[rows], Surv.from_arrays(event, days)).predict(np.delete(features, rows, axis=0))
"""


def cpu_seconds(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def heads():
    random = np.random.default_rng(0)
    for size, width in (100, 800), (100, 20_000):
        label = np.arange(size) % 2
        features, truth = random.normal(size=(size, width)) + 0.1 * label[:, None], np.eye(2, dtype=bool)[label]
        peer = LogisticRegressionCV(scoring="neg_log_loss", l1_ratios=[0], use_legacy_attributes=False)
        ours = min(cpu_seconds(lambda: RidgeLogistic(None, 0).fit(features, truth)) for _ in range(3))  # noqa: B023
        theirs = cpu_seconds(lambda: peer.fit(features, label))  # noqa: B023
        show(f"Tuned logistic head, {size} x {width:,}, CPU", ours, "LogisticRegressionCV", theirs, at_least=2)


def peer_input(run):
    texts, development = {}, []
    for task in TASKS:
        evidence = TaskEvidence(run / "evidence" / task)
        rows = {case.id: texts.setdefault(case.text(), len(texts)) for case in evidence.cases("all")}
        labels = next(iter(evidence.splits("all"))).development
        development.append([[rows[id] for id in labels["case_id"]], list(labels["days"]), list(labels["event"])])
    return {"texts": list(texts), "development": development}


def encoders(texts):
    """Each library's own vectors, as the reference for ours."""
    import torch
    from sentence_transformers import SentenceTransformer
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from harness_plugins.foundation.checkpoints import locate
    from harness_plugins.foundation.loading import Checkpoint
    from harness_plugins.foundation.text import TextEncoder

    ours, theirs, vectors = TextEncoder(Checkpoint(*locate(MODEL, None, Path()))), SentenceTransformer(MODEL), []
    turns = [cpu_seconds(lambda embed=embed: vectors.append(embed(texts))) for embed in [ours.embed, theirs.encode] * 3]
    times = np.median(np.reshape(turns, (3, 2)), axis=0)  # in turn, so that neither alone pays for warming torch up
    show(f"Embedding {len(texts)} records, CPU", times[0], "sentence-transformers", times[1], at_least=2)
    print(f"  largest difference: {np.abs(vectors[0] - vectors[1]).max():.1e}")

    name, texts = "HuggingFaceTB/SmolLM2-135M", texts[:6]
    model, tokenizer = AutoModelForCausalLM.from_pretrained(name, dtype="float32"), AutoTokenizer.from_pretrained(name)
    with torch.no_grad():
        outputs = [model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True) for text in texts]
    expected = np.array([output.hidden_states[-1][0, -1].numpy() for output in outputs])
    difference = np.abs(TextEncoder(Checkpoint(*locate(name, None, Path()))).embed(texts) - expected).max()
    print(f"SmolLM2 against transformers: differs by {difference:.1e}, in values up to {np.abs(expected).max():.0f}")


def main():
    heads()
    if not find_spec("sentence_transformers"):
        print("Skipped the probes: they need the foundation extra and sentence-transformers")
        return
    with tempfile.TemporaryDirectory() as folder:
        run, given, harness = Path(folder, "run"), Path(folder, "peer.json"), [sys.executable, "-m", "harness"]
        cohort = ["data=simulated", "data.cancer=lung", f"data.subjects={SUBJECTS}"]
        command(*harness, "prepare", f"task={','.join(TASKS)}", *cohort, f"model=probe/{MODEL}", f"out={run}")
        given.write_text(json.dumps(records := peer_input(run)))
        encoders(records["texts"][:100])
        ours, peer = usage(*harness, "predict", f"out={run}"), usage(sys.executable, "-c", PEER, given, MODEL)
    show(f"OS and TTNT for {SUBJECTS} patients", ours.seconds, "the peer", peer.seconds, at_least=2)
    show("  in CPU time", ours.cpu, "the peer", peer.cpu, at_least=2)
    print(f"  peak memory: {ours.megabytes:.0f} MB; the peer: {peer.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
