# The name covers the subnet and the security groups alone.
version: 1
duration: 1m
ebb: {pats: true}
steps:
  - {at: 1s, instance: {subnet: s, for: 30s, role: first}}
  - {at: 10s, instance: {subnet: s, for: 30s, role: second}}
expect:
  - {event: patRefusal, with: another spec.delegate_role, from: 10s, until: 11s}
  - {event: patPods, times: 1}
