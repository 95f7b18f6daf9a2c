package storage

const (
	claimHeld = "0 kubernetes.io/pvc-protection"
	unused    = `{.status.conditions[?(@.type=="Unused")].status}`
	scratch   = "volumes: [{name: tmp, ephemeral: {volumeClaimTemplate: {metadata: {labels: {a: b}}, spec: {storageClassName: NS, " + request + "}}}}]"
)

var protectionScenarios = map[string]func(space){
	"a claim outlives its pod, and a volume its claim": func(s space) {
		s.volume("v", "2Gi", "")
		s.claim("data", "")
		s.await("pvc/data", unused, "True")
		s.pod("app", "NS-a", mounting("data"))
		s.pod("unscheduled", "", mounting("data"))
		s.await("pvc/data", unused, "False")
		s.remove("pv/NS-v")
		s.remove("pvc/data")
		s.status("pod/app", "phase: Succeeded")
		s.stays("pvc/data", held, claimHeld)
		s.await("pv/NS-v", held, "0 kubernetes.io/pv-protection")
		s.remove("pod/app")
		s.await("pvc/data", held, gone)
		s.await("pv/NS-v", held, gone)
	},
	"a class outlives all that name it, and finalizers come back": func(s space) {
		s.create("vac/NS", "driverName: x.example.com, parameters: {iops: many}")
		s.volume("v", "1Gi", "volumeAttributesClassName: NS")
		s.claim("data", "volumeAttributesClassName: NS")
		for target, finalizer := range map[string]string{"vac/NS": "vac", "pv/NS-v": "pv", "pvc/data": "pvc"} {
			s.patch(target, "metadata: {finalizers: null}")
			s.await(target, held, "kubernetes.io/"+finalizer+"-protection")
		}
		s.remove("vac/NS")
		s.remove("pv/NS-v")
		s.await("pv/NS-v", held, gone)
		s.stays("vac/NS", held, "0 kubernetes.io/vac-protection")
		s.remove("pvc/data")
		s.await("vac/NS", held, gone)
	},
	"an ephemeral claim is made, and never adopted": func(s space) {
		const owner = "{.metadata.ownerReferences[*].name} {.metadata.labels.a}"
		s.claim("app-tmp", "")
		s.pod("app", "NS-a", scratch, "finalizers: [example.com/hold]")
		s.event("pod/app", "FailedBinding", "not created for pod")
		s.stays("pvc/app-tmp", owner, "")
		s.remove("pvc/app-tmp")
		s.await("pvc/app-tmp", owner, "app b")

		s.remove("pvc/app-tmp")
		s.stays("pvc/app-tmp", held, claimHeld)
		s.remove("pod/app")
		s.await("pvc/app-tmp", held, gone)
		s.stays("pvc/app-tmp", held, gone)
	},
}
