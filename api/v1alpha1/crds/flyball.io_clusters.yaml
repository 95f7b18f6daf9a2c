---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: clusters.flyball.io
spec:
  group: flyball.io
  names:
    kind: Cluster
    listKind: ClusterList
    plural: clusters
    singular: cluster
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.region
      name: Region
      type: string
    - jsonPath: .status.zones
      name: Zones
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.server
      name: Server
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Cluster is a member of the federation. Selectors match its labels.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: ClusterSpec says how to reach a member, and what it should
              not be given.
            properties:
              agent:
                description: Agent is set for a member that dials the hub. The Secret
                  then holds what the hub knows the agent by.
                properties:
                  gateways:
                    description: Gateways are the addresses, as HOST:PORT, at which
                      agents and flyball's commands reach the hub's gateway.
                    items:
                      type: string
                    maxItems: 16
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - gateways
                type: object
              id:
                description: ID, if set, is the UID that the member's kube-system
                  namespace must have.
                type: string
              secretRef:
                description: SecretRef names a Secret in flyball-system with the key
                  kubeconfig, or the keys token and ca.crt.
                properties:
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              server:
                description: Server is the URL of the member's API server. It replaces
                  the one in a stored kubeconfig.
                pattern: ^https?://.+
                type: string
              taints:
                description: Taints keep out the objects whose PlacementPolicy does
                  not tolerate them.
                items:
                  description: Taint marks a member as unfit for most objects.
                  properties:
                    effect:
                      description: TaintEffect is what a taint does to the objects
                        that do not tolerate it.
                      enum:
                      - NoSchedule
                      - NoExecute
                      type: string
                    key:
                      minLength: 1
                      type: string
                    value:
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            required:
            - secretRef
            type: object
          status:
            description: ClusterStatus is what was last learned of a member.
            properties:
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              connection:
                description: Connection identifies the address and the version of
                  the Secret that last passed a probe.
                type: string
              credentialsExpire:
                description: CredentialsExpire is when the token of the member's account,
                  or its agent's certificate, runs out unless it is renewed.
                format: date-time
                type: string
              gateway:
                description: Gateway is the address at which the hub's own processes
                  reach the one that the member's agent last connected to.
                type: string
              id:
                description: ID is the UID of its kube-system namespace.
                type: string
              region:
                description: Region is the one that most of its Nodes are in.
                type: string
              version:
                description: Version is that of its API server.
                type: string
              zones:
                description: Zones are the distinct zones of its Nodes, sorted.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
