---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: placementpolicies.flyball.io
spec:
  group: flyball.io
  names:
    kind: PlacementPolicy
    listKind: PlacementPolicyList
    plural: placementpolicies
    singular: placementpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.rebalance
      name: Rebalance
      type: boolean
    - jsonPath: .spec.spreadOverRegions
      name: Spread
      type: boolean
    - jsonPath: .spec.includeDependencies
      name: Dependencies
      type: boolean
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          PlacementPolicy says which members get the objects that name it in the annotation
          flyball.io/placement-policy, and how their replicas are divided. A Namespace's policy is the default for its
          contents, and their upper bound.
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
            description: PlacementPolicySpec is a policy's rules.
            properties:
              clusterSelector:
                description: ClusterSelector picks members by their labels. Without
                  it, all are picked.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              clusters:
                description: Clusters, if given, narrows the members to those listed
                  and says how they share replicas.
                items:
                  description: ClusterShare is one member's part of the replicas.
                  properties:
                    maxReplicas:
                      format: int32
                      minimum: 0
                      type: integer
                    minReplicas:
                      format: int32
                      minimum: 0
                      type: integer
                    name:
                      description: Name is a Cluster's, or "*" for each that is not
                        listed.
                      maxLength: 253
                      minLength: 1
                      type: string
                    weight:
                      default: 1
                      description: Weight is its part of what is left after the minimums.
                      format: int32
                      minimum: 0
                      type: integer
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: minReplicas must not exceed maxReplicas
                    rule: '!has(self.minReplicas) || !has(self.maxReplicas) || self.minReplicas
                      <= self.maxReplicas'
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              deleteData:
                description: DeleteData also removes claims, volumes and CRDs from
                  a member that is no longer selected.
                type: boolean
              includeDependencies:
                description: IncludeDependencies brings along the ConfigMaps, Secrets
                  and ServiceAccount that a workload's pods name.
                type: boolean
              overrides:
                description: Overrides change the copies in some members, in order.
                items:
                  description: Override patches the copies that match all of the fields
                    that are given.
                  properties:
                    clusterSelector:
                      description: |-
                        A label selector is a label query over a set of resources. The result of matchLabels and
                        matchExpressions are ANDed. An empty label selector matches all objects. A null
                        label selector matches no objects.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                    clusters:
                      description: Clusters are names of members.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: set
                    kind:
                      description: Kind is one such as Deployment, for a policy that
                        objects of several kinds share.
                      type: string
                    patch:
                      description: Patch is a JSON patch.
                      items:
                        description: PatchOperation is one step of a JSON patch.
                        properties:
                          op:
                            enum:
                            - add
                            - replace
                            - remove
                            type: string
                          path:
                            description: Path is a JSON pointer, such as /spec/template/spec/containers/0/image.
                            maxLength: 1024
                            pattern: ^/.+
                            type: string
                            x-kubernetes-validations:
                            - message: of the metadata, only labels and annotations
                                can be overridden
                              rule: '!self.startsWith(''/metadata'') || self.startsWith(''/metadata/labels'')
                                || self.startsWith(''/metadata/annotations'')'
                          value:
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - op
                        - path
                        type: object
                      maxItems: 100
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - patch
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
              pick:
                description: 'Pick, if given, takes only so many of those members:
                  the ones with the most free capacity, which then stay.'
                format: int32
                minimum: 1
                type: integer
              rebalance:
                description: Rebalance moves running replicas to keep to the weights.
                  Without it, only new replicas follow them.
                type: boolean
              replicas:
                description: |-
                  Replicas says whether the members share a workload's replicas, or each runs them all. The default is Each
                  in a Namespace with the label flyball.io/federate=all, and Divide elsewhere.
                enum:
                - Divide
                - Each
                type: string
              rollout:
                description: Rollout has edits reach the members in stages. Without
                  it they reach all at once.
                properties:
                  maxConcurrent:
                    description: MaxConcurrent is how many members may be changing
                      at once. By default all of a stage do.
                    format: int32
                    minimum: 1
                    type: integer
                  progressDeadline:
                    description: ProgressDeadline is how long a member may take to
                      become available before the rollout halts. The default is 10m.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s, such as 10m
                      rule: duration(self) >= duration('1s')
                  stages:
                    description: |-
                      Stages begin one after another, each when the one before is available. A member is in the first that selects it.
                      Those that none selects come last.
                    items:
                      description: Stage is some members that get an edit together.
                      properties:
                        approval:
                          description: Approval keeps the stage from beginning until
                            `flyball rollout approve`.
                          type: boolean
                        clusterSelector:
                          description: ClusterSelector picks the members by their
                            labels. Without it, the stage has all that are left.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                        maxConcurrent:
                          description: MaxConcurrent replaces the rollout's for this
                            stage.
                          format: int32
                          minimum: 1
                          type: integer
                        soak:
                          description: Soak is how long the stage must stay available
                            before the next begins.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration, such as 30m
                            rule: duration(self) >= duration('0s')
                      type: object
                    maxItems: 20
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              serviceAccountName:
                description: |-
                  ServiceAccountName, in a Namespace's policy, has the contents written to each member as that account of the
                  namespace there, so that the member's RBAC decides.
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              spreadOverRegions:
                description: SpreadOverRegions divides replicas evenly between regions
                  first, and by weight within each.
                type: boolean
              tolerations:
                description: Tolerations name the taints that do not apply.
                items:
                  description: Toleration matches the taints with its key, and with
                    its value and effect where those are given.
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
                  - key
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
