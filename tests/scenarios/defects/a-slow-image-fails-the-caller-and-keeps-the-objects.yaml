# Fission's executor deletes the objects when a pod takes over 120 s.
version: 1
duration: 3m
world: {podStart: 150s}
files: [../hello.yaml]
steps:
  - {patch: {name: hello, merge: {spec: {idletimeout: 300}}}}
  - {at: 10s, call: hello}
  - {at: 2m 40s, call: hello}
