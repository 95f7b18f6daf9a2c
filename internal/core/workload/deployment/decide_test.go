package deployment

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func newDeployment(replicas int32, surge, unavailable string) *appsv1.Deployment {
	d := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: &metav1.LabelSelector{}, ProgressDeadlineSeconds: new(int32(60))}}
	d.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.Parse(surge)), MaxUnavailable: new(intstr.Parse(unavailable))}
	return d
}

// setsOf returns a set of d's for each pair of size and available pods, and gives d the template of the last.
func setsOf(d *appsv1.Deployment, counts ...int32) (sets []*appsv1.ReplicaSet) {
	for i := 0; i < len(counts); i += 2 {
		d.Spec.Template.Spec = corev1.PodSpec{Hostname: fmt.Sprint(i)}
		rs := newRollout(d, sets).begin(int64(counts[i])).Writes[0].To
		rs.Name, rs.Status = string('a'+rune(i/2)), appsv1.ReplicaSetStatus{Replicas: counts[i], AvailableReplicas: counts[i+1]}
		sets = append(sets, rs)
	}
	return sets
}

func noPods(*appsv1.ReplicaSet) bool { return false }

func TestDecide(t *testing.T) {
	recreate := func(d *appsv1.Deployment) { d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType }
	scale := func(n int32) func(*appsv1.Deployment) { return func(d *appsv1.Deployment) { d.Spec.Replicas = &n } }
	for _, tt := range []struct {
		name string
		sets []int32
		edit func(*appsv1.Deployment)
		want string
	}{
		{"a settled Deployment costs nothing", []int32{0, 0, 10, 10}, nil, ""},
		{"old pods make room for new ones", []int32{10, 10, 3, 0}, nil, "a=8 b=5"},
		{"unhealthy old pods go first", []int32{5, 5, 5, 3, 3, 0}, nil, "b=3 c=5"},
		{"scaling up is shared out", []int32{8, 8, 5, 0}, scale(30), "a=23 b=15"},
		{"scaling to nothing leaves no surge", []int32{8, 8, 5, 0}, scale(0), "a=0 b=0"},
		{"a pause holds the rollout", []int32{10, 10, 3, 3}, func(d *appsv1.Deployment) { d.Spec.Paused = true }, ""},
		{"Recreate empties old sets first", []int32{10, 10, 0, 0}, recreate, "a=0"},
		{"and then fills the new one", []int32{0, 0, 0, 0}, recreate, "b=10"},
		{"the lowest revisions are pruned", []int32{0, 0, 0, 0, 10, 10}, func(d *appsv1.Deployment) { d.Spec.RevisionHistoryLimit = new(int32(1)) }, "-a"},
		{"a deleted Deployment is left alone", []int32{10, 10, 3, 0}, func(d *appsv1.Deployment) { d.DeletionTimestamp = &metav1.Time{} }, ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			d := newDeployment(10, "25%", "25%")
			sets := setsOf(d, tt.sets...)
			if tt.edit != nil {
				tt.edit(d)
			}
			var got []string
			p := decide(newRollout(d, sets), noPods)
			for _, w := range p.Writes {
				got = append(got, fmt.Sprintf("%s=%d", w.To.Name, size(w.To)))
			}
			for _, rs := range p.Prune {
				got = append(got, "-"+rs.Name)
			}
			if strings.Join(got, " ") != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}

// Templates change and go back, pods start in any order, statuses lag, and any write may be a sync's last.
func TestRolloutsKeepTheirBoundsAndFinish(t *testing.T) {
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		replicas, surgePercent, unavailablePercent := 1+random.Int32N(12), 20*random.Int32N(4), 20*random.Int32N(4)
		surge, unavailable := (replicas*surgePercent+99)/100, replicas*unavailablePercent/100
		if surge+unavailable == 0 {
			unavailable = 1
		}
		d := newDeployment(replicas, fmt.Sprint(surgePercent, "%"), fmt.Sprint(unavailablePercent, "%"))
		sets, serving := setsOf(d, replicas, replicas), map[string]int32{"a": replicas}
		for step := 0; step < 40 || !newRollout(d, sets).complete(); step++ {
			if step == 1000 {
				t.Fatalf("seed %d: the rollout does not finish", seed)
			}
			if step < 40 && random.IntN(8) == 0 {
				d.Spec.Template.Spec.Hostname = fmt.Sprint(random.IntN(4))
			}
			writes := decide(newRollout(d, sets), noPods).Writes
			for _, w := range writes[:random.IntN(len(writes)+1)] {
				if w.From != nil && size(w.To) > size(w.From) {
					w.To.Status.AvailableReplicas = serving[w.To.Name] // A set reports what it has lost before it grows again.
				}
				sets = append(slices.DeleteFunc(sets, func(rs *appsv1.ReplicaSet) bool { return rs == w.From }), w.To)
				serving[w.To.Name] = min(serving[w.To.Name], *w.To.Spec.Replicas)
				var available int32
				for _, n := range serving {
					available += n
				}
				if total := totalSize(sets); total > int64(replicas+surge) || available < replicas-unavailable {
					t.Fatalf("seed %d: %d pods, %d available, for %d +%d -%d", seed, total, available, replicas, surge, unavailable)
				}
			}
			rs := sets[random.IntN(len(sets))]
			serving[rs.Name] = min(serving[rs.Name]+random.Int32N(3), *rs.Spec.Replicas)
			rs.Status = appsv1.ReplicaSetStatus{Replicas: *rs.Spec.Replicas, AvailableReplicas: serving[rs.Name]}
		}
	}
}

func TestProgress(t *testing.T) {
	d, now := newDeployment(2, "1", "0"), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	sets := setsOf(d, 2, 2, 1, 0)
	for i, step := range []struct {
		change func()
		after  time.Duration
		want   string
	}{
		{func() {}, 0, reasonCreated},
		{func() { sets[1].Status.AvailableReplicas = 1 }, 50 * time.Second, reasonUpdated},
		{func() {}, 50 * time.Second, reasonUpdated},
		{func() { d.Spec.Paused = true }, 0, reasonPaused},
		{func() { d.Spec.Paused = false }, time.Hour, reasonResumed},
		{func() {}, 61 * time.Second, reasonTimedOut},
		{func() { sets[0].Status, sets[1].Status = appsv1.ReplicaSetStatus{}, sets[0].Status }, 0, reasonComplete},
		{func() { sets[1].Status.AvailableReplicas = 0 }, time.Hour, reasonComplete},
	} {
		step.change()
		now = now.Add(step.after)
		r := newRollout(d, sets)
		d.Status, _ = report(r, "", now)
		d.Annotations = map[string]string{revisionAnnotation: r.revision()}
		if got := (&conditions{list: d.Status.Conditions}).get(appsv1.DeploymentProgressing).Reason; got != step.want {
			t.Fatalf("step %d: got %s, want %s", i, got, step.want)
		}
		d.Status.TerminatingReplicas = nil // As a server of 1.34 stores it.
		if again, _ := report(r, "", now.Add(time.Second)); !sameStatus(d.Status, again) {
			t.Fatalf("step %d: the status would be written again", i)
		}
	}
}
