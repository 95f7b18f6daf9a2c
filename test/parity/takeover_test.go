//go:build extended

package parity

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/test/testbed"
)

// leaseDuration is long enough for a busy machine, and short enough to wait out.
const leaseDuration = 60 * time.Second

var lease = []string{"--leader-elect-lease-duration=" + leaseDuration.String(), "--leader-elect-renew-deadline=55s"}

// TestTakeOverAndHandBack changes programs twice with nothing but SIGTERM, as editing a static pod does.
func TestTakeOverAndHandBack(t *testing.T) {
	t.Parallel()
	incumbent, flyball := testbed.KubeControllerManager.With(lease...), testbed.Flyball.With(lease...)
	s := newServed(t, []testbed.Program{incumbent})
	old, theirs := s.begin(t, "old", "old-revisions"), s.begin(t, "theirs", "made")

	t.Log("flyball check, while the incumbent runs")
	unchanged := snapshots(old, theirs)
	if out, err := s.flyball("check", "--controllers=core").CombinedOutput(); err != nil || !strings.Contains(string(out), " 0 to create, 0 to delete") {
		t.Errorf("flyball check: %v\n%s", err, out)
	}
	unchanged(t)

	t.Log("take-over")
	s.succeed(t, flyball, unchanged)
	theirs.run(t, takeoverScript(t, "finish").steps)
	ours := s.begin(t, "ours", "made")

	t.Log("hand-back")
	s.succeed(t, incumbent, snapshots(old, theirs, ours))
	ours.run(t, takeoverScript(t, "finish").steps)

	t.Log("flyball check, with work waiting")
	s.stop(t)
	old.sides[0].play(t, mustParse(t, "delete Pod/db-1").steps[0])
	old.sides[0].play(t, mustParse(t, "await 0 Pod/db-1").steps[0])
	if out, err := s.flyball("check", "--controllers=core").CombinedOutput(); err == nil || !strings.Contains(string(out), " 1 to create, 0 to delete") {
		t.Errorf("flyball check did not fail for the one missing pod: %v\n%s", err, out)
	}
}

// succeed starts the next program beside the present one, sees it wait for the Lease, and stops the present one.
func (s *served) succeed(t *testing.T, next testbed.Program, unchanged func(*testing.T)) {
	present, holder := s.processes[0], s.leaseHolder(t)
	successor := next.Start(t, s.bed)
	successor.AwaitLog(t, "kube-system/kube-controller-manager")
	testbed.Consistently(t, leaseDuration+5*time.Second, func() error {
		return testbed.Equal("the Lease's holder, with "+next.Name+" waiting", s.leaseHolder(t), holder)
	})
	present.Stop()
	// With the present one gone and its Lease still good, nobody may work.
	if s.leaseHolder(t) == holder {
		s.assertIdle(t, next.Name, holder)
	}
	s.name, s.processes = next.Name, []*testbed.Running{successor}
	successor.AwaitWork(t, s.bed)
	if now := s.leaseHolder(t); now == holder || now == "" {
		t.Errorf("%s works, and the Lease's holder is %q", next.Name, now)
	}
	time.Sleep(firstPass)
	unchanged(t)
}

// assertIdle fails the test if a new namespace gets its account for as long as the Lease has the holder.
func (s *served) assertIdle(t *testing.T, waiting, holder string) {
	ns := s.bed.Apply(t, "", "apiVersion: v1\nkind: Namespace\nmetadata: {name: while-"+waiting+"-waits}")[0].GetName()
	testbed.Eventually(t, func() error {
		_, err := s.bed.Client.CoreV1().ServiceAccounts(ns).Get(t.Context(), "default", metav1.GetOptions{})
		if s.leaseHolder(t) != holder {
			return nil
		}
		if err == nil {
			t.Fatalf("%s works while %s holds the Lease", waiting, holder)
		}
		return fmt.Errorf("%s still holds the Lease", holder)
	})
}

func TestCollectorBesideIncumbent(t *testing.T) {
	t.Parallel()
	incumbent := testbed.KubeControllerManager.With(testbed.LongLease...).With("--enable-garbage-collector=false", "--controllers=-storage-version-migrator-controller")
	s := newServed(t, []testbed.Program{incumbent})
	holder := s.leaseHolder(t)
	p := s.begin(t, "beside", "beside")
	collector := testbed.Program{Name: "collector", Command: func(testing.TB, *testbed.Bed) []string {
		return s.flyball("run", "--controllers=garbagecollector", "--serve=").Args
	}}

	untouched := snapshots(p)
	waiting := collector.Start(t, s.bed)
	waiting.AwaitLog(t, "waiting for "+holder)
	waiting.AwaitLog(t, "--beside-incumbent")
	time.Sleep(firstPass)
	untouched(t)
	waiting.Stop()

	collector.With("--beside-incumbent=garbagecollector").Start(t, s.bed)
	p.run(t, mustParse(t, `
await 0 Pod
await 0 ReplicaSet
create Deployment/next
await Deployment/next status.availableReplicas=1
delete Deployment/next {propagationPolicy: Foreground}
await 0 Deployment
await 0 Pod`).steps)
	testbed.Must(t, testbed.Equal("the Lease's holder", s.leaseHolder(t), holder))
}

// begin plays a file of takeover/ in a namespace of its own.
func (s *served) begin(t *testing.T, name, file string) *play {
	sc := takeoverScript(t, file)
	sc.name = name
	p := newPlay(t, sc, s.cluster)
	p.run(t, sc.steps)
	return p
}

func takeoverScript(t *testing.T, file string) *script {
	text, err := os.ReadFile(filepath.Join("takeover", file+".txt"))
	testbed.Must(t, err)
	return mustParse(t, string(text))
}

func (s *served) flyball(args ...string) *exec.Cmd {
	return testbed.Command(testbed.Root("bin", "flyball"), append(args, "--kubeconfig="+s.bed.Kubeconfig)...)
}

func (s *served) leaseHolder(t *testing.T) string {
	lease, err := s.bed.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(t.Context(), "kube-controller-manager", metav1.GetOptions{})
	testbed.Must(t, err)
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}
