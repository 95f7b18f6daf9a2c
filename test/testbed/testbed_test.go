package testbed_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m, "--nodes=0") }

type syncFunc func(context.Context, loop.Key) error

func (f syncFunc) Sync(ctx context.Context, key loop.Key) error { return f(ctx, key) }

// onAccount returns a controller that passes the cached ServiceAccount of one namespace to sync.
func onAccount(namespace string, sync func(context.Context, *loop.Env, *corev1.ServiceAccount) error) loop.Controller {
	accounts := kind.ServiceAccount.Only(kind.Scope{Namespace: namespace})
	return loop.Controller{
		Name: namespace, Family: loop.Flyball, Partition: loop.Singleton,
		Watches: []loop.Watch{loop.Self(accounts)},
		Rights:  []rbac.Right{rbac.May(kind.ServiceAccount, rbac.Update)},
		New: func(env *loop.Env) (loop.Syncer, error) {
			cached := loop.Cached(env, accounts)
			return syncFunc(func(ctx context.Context, key loop.Key) error {
				if obj, ok := cached.Get(key.Namespace, key.Name); ok {
					return sync(ctx, env, obj)
				}
				return nil
			}), nil
		},
	}
}

func TestTheQuietCheckSeesSlowLoops(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		// after ends a sync that has written the object unchanged, which wakes no key.
		after func(*loop.Env, loop.Key) error
		quiet bool
	}{
		"one write": {quiet: true, after: func(*loop.Env, loop.Key) error { return nil }},
		"a write every 3 seconds": {after: func(env *loop.Env, key loop.Key) error {
			env.WakeAfter(key, 3*time.Second)
			return nil
		}},
		"writes that back off": {after: func(*loop.Env, loop.Key) error { return errors.New("try again") }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bed := testbed.Shared(t)
			ns := bed.Namespace(t)
			p := bed.Run(t, onAccount(ns, func(ctx context.Context, env *loop.Env, obj *corev1.ServiceAccount) error {
				_, err := client.Updating(env.Client, kind.ServiceAccount).Update(ctx, obj.DeepCopy())
				return errors.Join(err, tt.after(env, loop.KeyOf(obj)))
			}))
			quiet := p.Quiet(ns)
			if tt.quiet {
				testbed.Eventually(t, quiet)
				testbed.Must(t, testbed.Equal("writes", p.Count("update", "serviceaccounts", ns), 1))
				return
			}
			// Within this time the back-off passes 5 seconds.
			testbed.Consistently(t, 14*time.Second, func() error { return testbed.Equal("taken for quiet", quiet() == nil, false) })
		})
	}
}

// The check ends the process, so the controller runs in a second copy of this test, which these variables instruct.
const sandboxVariable, caseVariable = "TESTBED_SANDBOX", "TESTBED_CASE"

func TestAChangeToACachedObjectFailsTheTest(t *testing.T) {
	if sandbox := os.Getenv(sandboxVariable); sandbox != "" {
		labelCachedObject(t, sandbox, os.Getenv(caseVariable))
		return
	}
	t.Parallel()
	bed := testbed.Shared(t)
	for name, caught := range map[string]bool{"a copy": false, "one that stays": true, "one that is replaced": true} {
		cmd := testbed.Command(os.Args[0], "-test.timeout=2m", "-test.run=^"+t.Name()+"$")
		cmd.Env = []string{sandboxVariable + "=" + filepath.Dir(bed.Dir), caseVariable + "=" + name}
		out, err := cmd.CombinedOutput()
		named := strings.Contains(string(out), cache.ChangedMessage+": *v1.ServiceAccount")
		if failed := err != nil; failed != caught || named != caught {
			t.Errorf("changing %s: the test ended with %v and:\n%s", name, err, out)
		}
	}
}

func labelCachedObject(t *testing.T, sandbox, which string) {
	bed, err := testbed.Open(sandbox, "hub")
	testbed.Must(t, err)
	ns := bed.Namespace(t)
	var syncs atomic.Int32
	bed.Run(t, onAccount(ns, func(_ context.Context, _ *loop.Env, obj *corev1.ServiceAccount) error {
		if which == "a copy" {
			obj = obj.DeepCopy()
		}
		if syncs.Load() == 0 {
			obj.Labels = map[string]string{"changed": "yes"}
		}
		syncs.Add(1)
		return nil
	}))
	testbed.Eventually(t, func() error { return testbed.Equal("syncs", syncs.Load(), 1) })
	if which == "one that is replaced" {
		bed.Apply(t, ns, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, labels: {edited: again}}}")
		testbed.Eventually(t, func() error { return testbed.Equal("syncs", syncs.Load(), 2) })
	}
}

func TestATestLeavesNothingInTheSharedSandbox(t *testing.T) {
	// Each round needs what the other spoils.
	for _, round := range []string{"first", "second"} {
		t.Run(round, func(t *testing.T) {
			bed := testbed.Shared(t)
			namespaces := bed.Client.CoreV1().Namespaces()
			_, err := namespaces.Get(t.Context(), "held", metav1.GetOptions{})
			testbed.Must(t, testbed.Equal("the other round's namespace is gone", apierrors.IsNotFound(err), true))
			public, err := namespaces.Get(t.Context(), metav1.NamespacePublic, metav1.GetOptions{})
			testbed.Must(t, errors.Join(err, testbed.Equal("the other round's label", public.Labels["round"], "")))
			testbed.Must(t, bed.Client.RbacV1().ClusterRoles().Delete(t.Context(), "view", metav1.DeleteOptions{}))
			_, err = bed.Client.Discovery().ServerResourcesForGroupVersion("example.com/v1")
			testbed.Must(t, testbed.Equal("the other round's kind is gone", apierrors.IsNotFound(err), true))

			bed.Apply(t, "held", `{apiVersion: v1, kind: Namespace, metadata: {name: held, finalizers: [example.com/hold]}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: kube-public, labels: {round: `+round+`}}}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: notes.example.com}, spec: {group: example.com, scope: Namespaced,
  names: {plural: notes, kind: Note}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}
---
{apiVersion: example.com/v1, kind: Note, metadata: {name: `+round+`}}`)
			testbed.Must(t, testbed.Equal("Notes", bed.Kubectl(t, "get", "notes.example.com", "-A", "-o=name"), "note.example.com/"+round+"\n"))
		})
	}
}
