# Fission's executor gives them an owner that the garbage collector cannot find.
version: 1
duration: 20s
ebb: {functionNamespace: functions}
files: [../hello.yaml]
steps:
  - {at: 5s, request: hello}
  - {at: 10s, delete: hello}
expect:
  - {event: create, of: hello, times: 3}
  - {event: served, of: hello, from: 5s, until: 5s 100ms}
  - {event: delete, of: hello, from: 10s, until: 11s, times: 3}
