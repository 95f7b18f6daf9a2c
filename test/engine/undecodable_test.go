package engine

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/flyball-io/flyball/internal/engine/health"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/federation/member"
	"github.com/flyball-io/flyball/test/testbed"
)

// findings has, for each namespace that has been synced, whether every sync there found the policy named odd.
type findings = reconcile.Memory[string, bool]

// policyReader looks for that policy in the sync of each PodTemplate.
func policyReader[T kind.Object](found *findings, policies kind.Of[T], watch loop.Watch) loop.Controller {
	return probe(func(_ context.Context, env *loop.Env, key loop.Key) error {
		_, ok := loop.Cached(env, policies).Get(key.Namespace, "odd")
		found.Set(key.Namespace, found.GetOrSet(key.Namespace, true) && ok)
		return nil
	}, []loop.Watch{loop.Self(podTemplate), watch})
}

func TestInvariant11NoSyncTakesAnUndecodableObjectForAbsent(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	ns, elsewhere := bed.Namespace(t), bed.Namespace(t)
	bed.Apply(t, "", laxPolicies)
	bed.Kubectl(t, "wait", "--for=condition=Established", "crd/placementpolicies.flyball.io")
	put := func(spec string) {
		bed.Apply(t, ns, fmt.Sprintf("{apiVersion: flyball.io/v1alpha1, kind: PlacementPolicy, metadata: {name: odd}, spec: %s}", spec))
	}
	put("42")
	createTemplate(t, bed, ns, "reader")
	createTemplate(t, bed, elsewhere, "reader")

	expect := func(found *findings, namespace, want string) error {
		got := "not synced"
		if ok, synced := found.Lookup(namespace); synced {
			got = fmt.Sprint("found: ", ok)
		}
		return testbed.Equal(namespace, got, want)
	}
	var typed, tolerant, metadata findings
	names := member.Policy.Metadata()
	p := start(t, bed, loop.Options{Slice: testbed.SliceOf(
		policyReader(&typed, member.Policy, loop.Reads(member.Policy)),
		policyReader(&tolerant, member.Policy, loop.Reads(member.Policy).ToleratesMissing()),
		policyReader(&metadata, names, loop.Reads(names)),
	)}, nil, health.Active)
	p.AwaitProblem(t, ns+"/odd")

	testbed.Eventually(t, func() error {
		return errors.Join(expect(&typed, elsewhere, "found: false"), expect(&tolerant, ns, "found: false"), expect(&metadata, ns, "found: true"))
	})
	testbed.Consistently(t, 3*time.Second, func() error { return expect(&typed, ns, "not synced") })
	put("{}")
	testbed.Eventually(t, func() error { return expect(&typed, ns, "found: true") })
}
