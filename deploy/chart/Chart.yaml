apiVersion: v2
name: ebb
description: Runs containers on Kubernetes, scales idle ones to zero and wakes them on request
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
