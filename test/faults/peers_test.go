//go:build extended

package faults

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/test/testbed"
)

// The faults in this file give a sound process a peer that is not.

const recordAnnotation = "flyball.io/process"

// addRecord creates the Lease of a process that does not exist. It says that it is ready for all that the real
// process runs, and wants that divided into the given number of ranges.
func (rd *round) addRecord(shards int, started time.Time, seconds int32) *coordinationv1.Lease {
	t, leases := rd.t, rd.hub.Client.CoordinationV1().Leases(metav1.NamespaceSystem)
	all, err := leases.List(t.Context(), metav1.ListOptions{})
	testbed.Must(t, err)
	var record struct {
		Slice   string    `json:"slice"`
		Shards  int       `json:"shards"`
		Started time.Time `json:"started"`
		Ready   []string  `json:"ready"`
	}
	var labels map[string]string
	for _, lease := range all.Items {
		if text := lease.Annotations[recordAnnotation]; text != "" && ptr.Deref(lease.Spec.HolderIdentity, "") != "" {
			testbed.Must(t, json.Unmarshal([]byte(text), &record))
			labels = lease.Labels
		}
	}
	if len(record.Ready) == 0 {
		t.Fatal("no process record names a ready controller")
	}
	record.Shards = shards
	record.Started = started
	text, err := json.Marshal(record)
	testbed.Must(t, err)
	now := metav1.NowMicro()
	lease, err := leases.Create(t.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: "flyball-process-99", Labels: labels, Annotations: map[string]string{recordAnnotation: string(text)}},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("nobody"), LeaseDurationSeconds: &seconds, AcquireTime: &now, RenewTime: &now},
	}, metav1.CreateOptions{})
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, leases.Delete(context.Background(), lease.Name, metav1.DeleteOptions{})) })
	rd.strike()
	return lease
}

// addAbsurdRecord adds a record from the far future, which is never renewed and lasts for decades.
func addAbsurdRecord(rd *round) { rd.addRecord(64, time.Now().AddDate(900, 0, 0), 2_000_000_000) }

// addIdleRecord adds a plausible record and keeps renewing it, but takes up no range.
func addIdleRecord(rd *round) {
	lease := rd.addRecord(4, time.Now(), 5)
	leases := rd.hub.Client.CoordinationV1().Leases(lease.Namespace)
	for sleep(rd.playing, time.Second) {
		lease.Spec.RenewTime = new(metav1.NowMicro())
		renewed, err := leases.Update(rd.t.Context(), lease, metav1.UpdateOptions{})
		if apierrors.IsConflict(err) {
			// flyball has voided it. Its writer joins again, as a real process would.
			current, err := leases.Get(rd.t.Context(), lease.Name, metav1.GetOptions{})
			testbed.Must(rd.t, err)
			lease.ResourceVersion = current.ResourceVersion
			continue
		}
		testbed.Must(rd.t, err)
		lease = renewed
	}
}

// launchWithoutKey starts a replica on a machine that lacks the signing key, and lets it take what claims it will.
func launchWithoutKey(rd *round) {
	keyless := slice("main")
	keyless.dir = rd.t.TempDir()
	rd.keyless = rd.launch(keyless)[0]
	rd.keyless.awaitReport(rd.t, "at work without its key", func(report string) bool {
		return strings.Contains(report, "replicaset-controller active") && strings.Contains(report, "pki/ca.")
	})
}

// noteSigning counts a run as hit when its certificate is signed while the replica without the key is running.
func noteSigning(rd *round, c call) (*http.Response, error) {
	response, n, err := c.send()
	if n > 0 && !rd.keyless.Exited() {
		c.disturb()
	}
	return response, err
}

// otherLeases is the namespace in which the second set of processes keeps its Leases.
const otherLeases = "other-leases"

func grantOtherLeases(rd *round) {
	rd.hub.Apply(rd.t, otherLeases, fmt.Sprintf(`
apiVersion: v1
kind: Namespace
metadata: {name: %s}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: leases}
rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: ["*"]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: leases}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: leases}
subjects: [{kind: Group, name: "system:serviceaccounts:flyball-system"}]`, otherLeases))
}

// withOtherLeases are front ends for the same controllers as the slice main, but for federation's.
var withOtherLeases = []program{coreFrontEnd("main", "--leader-elect-resource-namespace="+otherLeases), kroFrontEnd(otherLeases)}

// launchWithOtherLeases starts the front ends beside the slice, and waits until each is ready or has refused to start.
func launchWithOtherLeases(rd *round) {
	for _, p := range rd.launch(withOtherLeases...) {
		testbed.Eventually(rd.t, func() error {
			if rd.refusedOtherLeases(p) {
				return nil
			}
			report, err := p.readyz()
			return cmp.Or(err, testbed.Equal("the process is ready, with "+report, isReady(report), true))
		})
	}
}

// refusedOtherLeases reports whether the process has exited. That is right only with a message about its Leases.
func (rd *round) refusedOtherLeases(p *process) bool {
	if !p.Exited() {
		return false
	}
	if p.Wait() == nil || !strings.Contains(p.Log(rd.t), otherLeases) {
		rd.t.Fatal("flyball has exited without an error that names the namespace of its Leases")
	}
	return true
}

// superviseWithOtherLeases starts a front end again whenever it has refused to, as a kubelet would. The checker
// knows only the slice's claims, so it objects to any write of the front ends.
func superviseWithOtherLeases(rd *round) {
	running := slices.Clone(rd.replicas[1])
	for first := true; rd.playing.Err() == nil; first = false {
		for i, p := range running {
			if rd.refusedOtherLeases(p) {
				running[i] = rd.launch(withOtherLeases[i])[0]
			}
		}
		if first {
			for _, r := range rd.runsWhere(func(r *run) bool { return !r.federated }) {
				r.strike()
			}
		}
		sleep(rd.playing, 2*time.Second)
	}
}
