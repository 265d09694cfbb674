# Fission's executor leaks the objects of a function that it does not yet remember.
version: 1
duration: 20s
ebb: {startAsleep: true, disableOwnerReferences: true}
files: [../hello.yaml]
steps:
  - {at: 5s, call: hello}
  - {at: 6s, delete: hello}
expect:
  - {event: refusal, of: hello, with: NotFound, from: 6s, until: 7s}
  - {event: delete, of: hello, from: 6s, until: 7s, times: 3}
  - {event: create, from: 6s, times: 0}
