# Fission's executor aborts the cold start.
version: 1
duration: 20s
ebb: {startAsleep: true}
files: [../hello.yaml]
steps:
  - {at: 5s, call: {function: hello, hangUpAfter: 500ms}}
  - {at: 10s, call: hello}
expect:
  - {event: scaleUp, of: hello, from: 5s, until: 6s}
  - {event: scaleDown, times: 0}
  - {event: address, of: hello, from: 10s, until: 10s 100ms}
