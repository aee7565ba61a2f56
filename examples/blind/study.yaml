# Rotterdam is public, so this shows the steps of a blind study without being one.
task: os_breast
plugin: [acme.py]
model: [cox, acme]
subgroups: [{by: AGE, cuts: [28, 45, 60]}]
blind: {runs: 1}
out: run
