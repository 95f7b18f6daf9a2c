package cli_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flyball-io/flyball/internal/cli/status"
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/test/testbed"
)

// holdLease writes a Lease of kube-system as another program would, until release or the end of the test.
func holdLease(t *testing.T, name, holder string, renewed time.Time) (release func()) {
	bed := testbed.Shared(t)
	bed.ApplyObject(t, metav1.NamespaceSystem, &coordinationv1.Lease{
		TypeMeta: metav1.TypeMeta{APIVersion: "coordination.k8s.io/v1", Kind: "Lease"}, ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseDurationSeconds: new(int32(3600)), RenewTime: &metav1.MicroTime{Time: renewed}},
	})
	release = sync.OnceFunc(func() {
		testbed.Must(t, bed.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Delete(context.Background(), name, metav1.DeleteOptions{}))
	})
	t.Cleanup(release)
	return release
}

// awaitStatus waits until the controller is in the state, and returns the report that says so.
func awaitStatus(t *testing.T, name string, state status.State, holders, standbys int) (report status.Report) {
	t.Helper()
	testbed.Eventually(t, func() error {
		report = decode[status.Report](t, admin(t, "status", "-o", "json").exits(t, 0))
		i := slices.IndexFunc(report.Controllers, func(c status.Controller) bool { return c.Name == name })
		if i < 0 {
			return fmt.Errorf("no %s in the status", name)
		}
		c := report.Controllers[i]
		slices.Sort(c.Holders)
		return testbed.Equal(fmt.Sprintf("%+v", c), fmt.Sprint(c.State, len(slices.Compact(c.Holders)), len(c.Standbys)), fmt.Sprint(state, holders, standbys))
	})
	return report
}

func TestStatus(t *testing.T) {
	bed := testbed.Shared(t)
	holdLease(t, "flyball-process-dead", "dead-one", time.Now().Add(-2*time.Hour))
	release := holdLease(t, frontEndName, "the-real-one", time.Now())
	contains(t, admin(t, "status").exits(t, 0).out,
		"replicaset-controller not run (incumbent is live)", "dead-one - expired", "kube-system/kube-controller-manager held by another program the-real-one")

	s := slice(t, config.SliceConfig{Name: "pair", Controllers: []string{"replicaset"}, Shards: 2})
	troubled := loop.Controller{Name: "troubled", Family: loop.Flyball, Partition: loop.Singleton, New: func(env *loop.Env) (loop.Syncer, error) {
		env.Degrade("gadgets", errors.New("cannot be listed"))
		return nil, nil
	}}
	early := troubled
	early.Name, early.Watches = "early", []loop.Watch{loop.Reads(kind.Metadata(kind.Resource{GroupVersionResource: schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "unborns"}}))}
	s.Controllers = append(s.Controllers, troubled, early)
	process := testbed.NewProcess(t)
	account := bed.Grant(t, s.Needs())
	for range 2 {
		bed.Start(t, process, loop.Options{Slice: s, REST: account})
	}
	awaitStatus(t, "replicaset-controller", status.Waiting, 0, 0)
	release()
	awaitStatus(t, "replicaset-controller", status.Active, 2, 0)
	awaitStatus(t, "troubled", status.Degraded, 1, 1)
	awaitStatus(t, "early", status.Dormant, 0, 0)
	contains(t, admin(t, "status").out, "replicaset-controller active pair", "(1 of 2)", "gadgets: cannot be listed", "deployment-controller not run", "held by flyball")
	process.Stop()
	awaitStatus(t, "replicaset-controller", status.NotRun, 0, 0)
}
