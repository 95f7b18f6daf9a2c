package diagnosis

import "testing"

func TestACopyThatWaitsOnPurpose(t *testing.T) {
	deployment := maker(t, "apps/v1", "Deployment")
	paused := func(digest string) Finding {
		return Deployment(deployment(`metadata: {annotations: {flyball.io/digest: "`+digest+`"}}, spec: {replicas: 2, paused: true},
status: {replicas: 2, availableReplicas: 2}`), nil)
	}
	check(t, []row{
		{"paused until its turn", paused("abc/surge=0,unavailable=0"), "waiting: …the rollout is paused → leave it…"},
		{"paused by its user", paused("abc/surge=1,unavailable=0"), "waiting: …the rollout is paused → resume it…"},
		{"its turn", memberLine("2 of 2 available, waits for its turn to roll out"), "…roll out → wait for the pods in the other members"},
		{"nowhere to go", memberLine("1 of 1 available, stays since it has nowhere to go"), "…to go → have its policy select…"},
		{"its replacement", memberLine("1 of 1 available, stays until its replacement is available"), "…is available → wait for the pods…"},
		{"in use", memberLine("in place, stays while pods may need it"), "…need it → wait for the workloads…"},
	})
}
