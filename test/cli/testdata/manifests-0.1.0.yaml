---
apiVersion: v1
kind: Namespace
metadata:
  name: flyball-system
spec: {}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: flyball
    flyball.io/slice: ttl
  name: flyball-ttl
  namespace: flyball-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: flyball
    flyball.io/slice: ttl
  name: flyball:ttl
rules:
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - list
  - patch
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: flyball
    flyball.io/slice: ttl
  name: flyball:ttl
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: flyball:ttl
subjects:
- kind: ServiceAccount
  name: flyball-ttl
  namespace: flyball-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: flyball
    flyball.io/slice: ttl
  name: flyball:ttl
  namespace: kube-system
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
  - get
  - list
  - update
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: flyball
    flyball.io/slice: ttl
  name: flyball:ttl
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: flyball:ttl
subjects:
- kind: ServiceAccount
  name: flyball-ttl
  namespace: flyball-system
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  labels:
    app.kubernetes.io/name: flyball
    flyball.io/slice: ttl
  name: flyball-ttl-leases
spec:
  distinguisherMethod:
    type: ByUser
  matchingPrecedence: 200
  priorityLevelConfiguration:
    name: leader-election
  rules:
  - resourceRules:
    - apiGroups:
      - coordination.k8s.io
      namespaces:
      - kube-system
      resources:
      - leases
      verbs:
      - get
      - create
      - update
    subjects:
    - kind: ServiceAccount
      serviceAccount:
        name: flyball-ttl
        namespace: flyball-system
---
apiVersion: v1
data:
  flyball.yaml: |
    apiVersion: flyball.io/v1alpha1
    kind: Config
    slices:
    - controllers:
      - ttl
      name: ttl
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: flyball
    flyball.io/slice: ttl
  name: flyball-ttl
  namespace: flyball-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/name: flyball
    flyball.io/slice: ttl
  name: flyball-ttl
  namespace: flyball-system
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: flyball
      flyball.io/slice: ttl
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    type: RollingUpdate
  template:
    metadata:
      annotations:
        flyball.io/config-hash: 9f31d4ba636d183acce2b1194149f3501de49108f2a0cc329516a8e484a3ccf9
      labels:
        app.kubernetes.io/name: flyball
        flyball.io/slice: ttl
    spec:
      containers:
      - args:
        - run
        - --config=/etc/flyball/flyball.yaml
        - --slice=ttl
        - --serve=:8080
        image: flyball:1
        livenessProbe:
          failureThreshold: 12
          httpGet:
            path: /livez
            port: http
          periodSeconds: 5
          timeoutSeconds: 5
        name: flyball
        ports:
        - containerPort: 8080
          name: http
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 100m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /etc/flyball
          name: files-0
          readOnly: true
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-cluster-critical
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: flyball-ttl
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/name: flyball
            flyball.io/slice: ttl
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - configMap:
          name: flyball-ttl
        name: files-0
