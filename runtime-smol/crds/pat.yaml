# openYuanrong's Pat operator and its CRD are not public. This one has the fields that the function
# manager reads and writes, and keeps any others. Do not apply it over the operator's own.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pats.patservice.cap.io
spec:
  group: patservice.cap.io
  names: {kind: Pat, plural: pats, singular: pat}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Subnet, type: string, jsonPath: .spec.vpc.subnet_id}
        - {name: Required, type: integer, jsonPath: .spec.require_count}
        - {name: Idle, type: string, jsonPath: '.metadata.annotations.patservice\.cap\.io/idle-pods'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Asks the Pat operator for gateway pods into one subnet of a tenant's network.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                require_count: {type: integer, minimum: 0, description: The pods that are wanted.}
                keep_alive_timeout: {type: integer, description: How long an idle pod lives.}
                delegate_role: {type: string}
                environment_id: {type: string}
                vpc:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    domain_id: {type: string}
                    project_id: {type: string}
                    vpc_id: {type: string}
                    subnet_id: {type: string}
                    tenant_cidr: {type: string}
                    host_vm_cidr: {type: string}
                    gateway: {type: string}
                    security_groups: {type: array, nullable: true, items: {type: string}}
                    ipv6_enable: {type: boolean}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                pat_pods:
                  type: array
                  nullable: true
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      pat_pod_name: {type: string}
                      status: {type: string, description: Only an Active pod is handed out.}
                      pat_container_ip: {type: string}
                      pat_vm_ip: {type: string}
                      pat_port_ip: {type: string}
                      pat_mac_addr: {type: string}
                      pat_gateway: {type: string}
                      tenant_cidr: {type: string}
                      sub_meta_digest: {type: string}
                      nat_exclude_subnets: {type: array, nullable: true, items: {type: string}}
                      last_update_time: {type: string, nullable: true}
