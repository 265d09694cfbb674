apiVersion: v2
name: ebb
description: Scales idle Deployments, StatefulSets and functions to zero, and wakes them on request
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
