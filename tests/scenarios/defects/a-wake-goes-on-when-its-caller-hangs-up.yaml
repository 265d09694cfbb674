# Fission's executor aborts the cold start.
version: 1
duration: 20s
ebb: {startAsleep: true}
files: [../hello.yaml]
steps:
  - {at: 5s, call: {function: hello, hangUpAfter: 500ms}}
  - {at: 10s, call: hello}
