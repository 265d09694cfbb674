# With no lease, ebb writes nothing after the outage that could show it to be over.
version: 1
duration: 1m
ebb: {leases: true, leaseStore: kubernetes}
steps:
  - {at: 5s, outage: 20s}
  - {at: 7s, crash: {down: 1s}}
expect:
  - {event: log, with: "that problem with the API server is over"}
