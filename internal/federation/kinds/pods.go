package kinds

// podFields names the fields in which a kind counts its pods. A nil path counts none.
type podFields struct{ wanted, available, present []string }

var (
	replicaFields = podFields{wanted: []string{"spec", "replicas"}, available: []string{"status", "availableReplicas"}, present: statusReplicas}
	daemonFields  = podFields{
		wanted: []string{"status", "desiredNumberScheduled"}, available: []string{"status", "numberAvailable"}, present: []string{"status", "currentNumberScheduled"},
	}
	jobFields = podFields{present: []string{"status", "active"}}
)

// Pods counts the pods of one copy.
type Pods struct {
	// Wanted and Available count only pods that are meant to keep running, so not those of a Job.
	Wanted, Available int64
	// Present counts those that exist and are not terminating, of any spec and in any state.
	Present int64
	// Observed means that the member's controller has acted on the copy's spec. Until then a DaemonSet seems to want no pods.
	Observed bool
}

// AllAvailable reports whether the copy exists and has as many available pods as it wants.
func (p Pods) AllAvailable() bool { return p.Observed && p.Available >= p.Wanted }

// HasPods reports whether a copy makes pods in its member.
func (k Kind) HasPods() bool { return k.podSpec != nil }

// Serves reports whether a copy's pods are meant to keep running, unlike those of a Job or a CronJob.
func (k Kind) Serves() bool { return k.pods.wanted != nil }

// HoldsData reports whether deleting a copy may destroy what cannot be copied from the hub again.
func (k Kind) HoldsData() bool { return k.data }

// Pods counts the pods of a copy. A nil copy has none, and is not observed.
func (k Kind) Pods(c *Object) Pods {
	if c == nil {
		return Pods{}
	}
	return Pods{
		Wanted: Int(c, k.pods.wanted...), Available: Int(c, k.pods.available...), Present: Int(c, k.pods.present...),
		Observed: !k.Serves() || Int(c, "status", "observedGeneration") >= c.GetGeneration(),
	}
}
