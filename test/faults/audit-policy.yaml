# Every write with its answer, and the lists that the suite makes as the administrator.
apiVersion: audit.k8s.io/v1
kind: Policy
omitManagedFields: true
rules:
  - level: None
    resources:
      - {group: "", resources: [serviceaccounts/token]}
      - {group: authentication.k8s.io}
      - {group: authorization.k8s.io}
  # Of Secrets, only the writes to those of the runs, which are empty.
  - level: None
    resources: [{group: "", resources: [secrets]}]
    namespaces: [flyball-system, kube-system]
  - level: None
    resources: [{group: "", resources: [secrets]}]
    verbs: [list]
  - level: None
    users: ["system:apiserver", "system:kube-scheduler"]
  - level: None
    namespaces: [kube-node-lease]
  - level: Metadata
    verbs: [create, patch]
    resources: [{group: "", resources: [events]}]
  - level: RequestResponse
    verbs: [create, update, patch, delete, deletecollection]
  - level: RequestResponse
    verbs: [list]
    users: [admin]
