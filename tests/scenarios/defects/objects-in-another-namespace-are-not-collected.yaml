# Fission's executor gives them an owner that the garbage collector cannot find.
version: 1
duration: 20s
ebb: {functionNamespace: functions}
files: [../hello.yaml]
steps:
  - {at: 5s, request: hello}
  - {at: 10s, delete: hello}
