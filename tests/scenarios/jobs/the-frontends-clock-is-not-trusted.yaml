# With openYuanrong's manager the first lasts a day, and the second is killed at each renewal.
version: 1
duration: 9m
ebb: {yuanrong: true}
steps:
  - {at: 1s, job: {id: ahead, for: 90s, skew: 86400}}
  - {at: 2s, job: {id: behind, for: 150s, skew: -300}}
