# Two small language models, a probe and Cox on real lung cancer patients, with no key and no server.
# Needs the `foundation` extra, and downloads 1.1 GB of weights.
#   harness run examples/open_models.yaml
task: os_lung
out: runs/open_models
model:
  - cox
  - {use: probe/sentence-transformers/all-MiniLM-L6-v2, name: MiniLM probe}
  - {use: hf/HuggingFaceTB/SmolLM2-135M-Instruct, name: SmolLM2 135M, logprobs: true}
  - {use: hf/HuggingFaceTB/SmolLM2-360M-Instruct, name: SmolLM2 360M, logprobs: true}
