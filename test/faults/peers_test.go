//go:build extended

package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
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

// otherLeases is the namespace that the front ends are given for their Leases.
const otherLeases = "other-leases"

// addFrontEndsWithOtherLeases starts the front ends for core and composition beside the slice. The checker knows
// only the claims in kube-system, so it objects to a write under any other.
func addFrontEndsWithOtherLeases(rd *round) {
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
	core := coreFrontEnd("--leader-elect-resource-namespace=" + otherLeases)
	rd.launch(core, kroFrontEnd(otherLeases)).awaitReady(rd.t)
}

// strikeUnlessFederated strikes the runs whose controllers those front ends have too.
func strikeUnlessFederated(rd *round) {
	for _, r := range rd.runsWhere(func(r *run) bool { return !r.federated }) {
		r.strike()
	}
}
