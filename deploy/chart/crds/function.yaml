# For clusters without Fission. It has the name of Fission's CRD, so that Fission's CLI works against
# it, and must not be applied over that one. ebb checks the spec and reports on the Ready condition.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: functions.fission.io
spec:
  group: fission.io
  names: {kind: Function, plural: functions, singular: function, shortNames: [fn]}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Image, type: string, jsonPath: ".spec.podspec.containers[0].image"}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Replicas, type: integer, jsonPath: .status.replicas}
        - {name: URL, type: string, jsonPath: .status.url}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A container that ebb scales to zero when it is idle, and wakes on request.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              required: [InvokeStrategy]
              properties:
                InvokeStrategy:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  required: [ExecutionStrategy]
                  properties:
                    ExecutionStrategy:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      required: [ExecutorType]
                      properties:
                        ExecutorType:
                          description: ebb runs the Functions of type `container`.
                          type: string
                          enum: [container, newdeploy, poolmgr, ""]
                        MinScale:
                          description: The pods that an idle function keeps. The default, 0, lets it sleep.
                          type: integer
                        MaxScale:
                          description: The most pods that the HPA may run.
                          type: integer
                        TargetCPUPercent:
                          description: The CPU use, in percent of the request, at which the HPA adds pods.
                          type: integer
                        SpecializationTimeout:
                          description: The seconds that a pod may take to become ready. At least 120 are given.
                          type: integer
                idletimeout:
                  description: The seconds without use after which it goes down to MinScale. The default is 60.
                  type: integer
                functionTimeout:
                  description: The seconds that a request can last. The default is 60.
                  type: integer
                podspec:
                  description: A PodSpec. Requests go to the first port of its first container.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              # ebb keeps these fields only on a Function that has a phase, and so never under Fission's CRD.
              default: {phase: Unknown}
              properties:
                phase: {type: string, default: Unknown}
                replicas: {type: integer}
                url: {type: string}
