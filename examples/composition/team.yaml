# A Team is cluster-scoped and has a namespace with a quota for each stage. The namespaces outlive it,
# and it does not take over one that exists already.
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata:
  name: team
  annotations:
    flyball.io/adoption-policy: refuse
    flyball.io/propagate-labels: example.com/*
spec:
  schema:
    apiVersion: v1alpha1
    kind: Team
    scope: Cluster
    types:
      Stage:
        name: string | required=true maxLength=20
        pods: integer | default=10
    spec:
      stages: "[]Stage | required=true listType=map listMapKey=name"
    status:
      namespaces: ${spaces.map(s, s.metadata.name)}
  resources:
    - id: spaces
      forEach:
        - stage: ${schema.spec.stages}
      readyWhen:
        - ${each.status.phase == "Active"}
      template:
        apiVersion: v1
        kind: Namespace
        metadata:
          name: ${schema.metadata.name}-${stage.name}
          annotations:
            flyball.io/deletion-policy: keep
    - id: quotas
      forEach:
        - i: ${lists.range(size(spaces))}
      template:
        apiVersion: v1
        kind: ResourceQuota
        metadata:
          name: team
          namespace: ${spaces[i].metadata.name}
        spec:
          hard:
            pods: ${schema.spec.stages[i].pods}
