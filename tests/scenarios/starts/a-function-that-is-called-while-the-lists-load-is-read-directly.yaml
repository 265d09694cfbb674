# After each restart the list of Services takes five seconds or more. The function is awake at the first, and asleep at the second.
version: 1
duration: 6m
files: [../hello.yaml]
steps:
  - {at: 20s, api: {fault: lateReply, for: 2s, only: list services}}
  - {at: 20s, crash: {down: 500ms}}
  - {at: 21s, call: hello}
  - {at: 4m, api: {fault: lateReply, for: 2s, only: list services}}
  - {at: 4m, crash: {down: 500ms}}
  - {at: 4m 1s, call: hello}
expect:
  - {event: address, of: hello, from: 21s, until: 21s 100ms}
  - {event: scaleUp, of: hello, from: 4m 1s, until: 4m 1s 100ms}
  - {event: address, of: hello, from: 4m 1s, until: 4m 4s}
  - {event: create, from: 20s, times: 0}
