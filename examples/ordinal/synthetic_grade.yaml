# harness run task=examples/ordinal/synthetic_grade.yaml
title: A simulated grade
question: Which grade does this subject have, from G1 (the lowest) to G4 (the highest)?
population: {diagnosis: DIAGNOSIS//synthetic}
landmark: {code: SAMPLE, line: null}
outcome: {kind: ordinal, label: GRADE, classes: [G1, G2, G3, G4]}
split: {development: 0.75}
ranking: accuracy
data: synthetic_ordinal
models: [mlp, proportional_odds, middle]
