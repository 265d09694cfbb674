# Fission's executor leaks the objects of a function that it does not yet remember.
version: 1
duration: 20s
ebb: {startAsleep: true, disableOwnerReferences: true}
files: [../hello.yaml]
steps:
  - {at: 5s, call: hello}
  - {at: 6s, delete: hello}
