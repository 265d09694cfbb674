# Its pods are kept for a minute after their last user, and it is deleted ten minutes after they have gone.
version: 1
duration: 20m
ebb: {pats: true}
steps:
  - {at: 1s, instance: {subnet: s, for: 7m}}
