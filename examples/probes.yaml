# Two frozen language models beside Cox, on the TCGA tables. Needs the `foundation` extra.
#   harness run examples/probes.yaml data.folder=FOLDER
task: [os_breast, ttnt_breast, os_lung, ttnt_lung]
data: mappings/tcga_tables.yaml
model:
  - cox
  - text_probe
  - {use: probe/sentence-transformers/all-MiniLM-L6-v2, name: minilm}
  - {use: probe/HuggingFaceTB/SmolLM2-135M, name: smollm2}
