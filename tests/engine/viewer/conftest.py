import json

import polars as pl
import pytest
from image_support import picture, with_files
from stand_in import StandIn
from support import ask, row, table
from viewer_support import HOSTILE


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """Two language models and a random one on 40 patients. Tests only read it.

    `plain` refuses p3, has its reply about p4 repaired, and never gives a valid one about p5. `thinker` reasons
    between tags, and puts the patients in the opposite order.
    """
    folder = tmp_path_factory.mktemp("lab")
    more = [row(f"p{n}", -20, "SEX", text=["female", "male"][n % 2]) for n in range(40)]
    more.append(row("p1", -9, "REPORT", text=HOSTILE + " Invasive carcinoma." * 100 + "x" * 400))
    data = with_files(("p1", -5, "pathology", picture(folder / "slide.png")))

    def fault(call):
        if call.body["model"] == "plain":
            return {3: "refusal", 4: "prose" if len(call.turns) == 1 else None, 5: "negative"}.get(call.n)
        return None

    def edit(call, reply):
        if call.body["model"] == "thinker":
            thought = HOSTILE + " Long thought." * 2000 if call.n == 1 else f"Ödem (grade {call.n}) matters."
            answer = json.dumps({"rationale": 'It is "poor".\nVery. \ud800', "days": 100 + call.n})
            reply["choices"][0]["message"]["content"] = f"<think>{thought}</think>{answer}"

    with StandIn() as server, pytest.MonkeyPatch.context() as patch:
        patch.setattr("harness.stages.predict.retries.FIRST_PAUSE_SECONDS", 0.0005)
        patch.setenv("no_proxy", "*")
        server.fault, server.edit = fault, edit
        models = [server.model("chat", use=f"chat/{name}", name=name) for name in ("plain", "thinker")]
        data = pl.concat([data, table(more)], how="diagonal")
        results = ask([*models, "random"], data=data, subgroups=["SEX"], retries=1, out=folder / "run")
    results.server = server
    return results
