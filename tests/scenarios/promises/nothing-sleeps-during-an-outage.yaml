# The deadline falls within it.
version: 1
duration: 4m
files: [../hello.yaml]
steps:
  - {at: 1m, outage: 2m}
