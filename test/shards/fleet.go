// Package shards runs the replicas of a sharded slice, for the tests here and for bench.
package shards

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/flyball-io/flyball/internal/cli/status"
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/cluster"
	"github.com/flyball-io/flyball/internal/manager"
	"github.com/flyball-io/flyball/test/testbed"
)

// Fleet is a slice of all three families, whose replicas are processes under its generated role.
type Fleet struct {
	*testbed.Bed
	Replicas []*Replica

	member  *testbed.Bed
	program testbed.Program
	shards  int
}

const definition = `
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata: {name: note}
spec:
  schema: {apiVersion: v1, group: test.flyball.io, kind: Note, spec: {text: string}}
  resources:
    - id: child
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${schema.metadata.name}"}, data: {text: "${schema.spec.text}"}}
`

// NewFleet joins the sandbox's first member and defines the kind Note. It starts no replica. args go to each.
func NewFleet(t testing.TB, bed *testbed.Bed, shards int, args ...string) *Fleet {
	t.Helper()
	f := &Fleet{Bed: bed, member: bed.Member(t, 1), shards: shards}
	kubeconfig, err := clientcmd.LoadFromFile(f.member.Kubeconfig)
	testbed.Must(t, err)
	_, err = cluster.Join(t.Context(), bed.REST, cluster.Joining{Name: "member", Kubeconfig: kubeconfig})
	testbed.Must(t, err)

	// A role covers only the kinds that are served when it is made.
	definitions, err := manager.Find(manager.Catalog(new(config.Config)), "resource-graph-definition")
	testbed.Must(t, err)
	for _, crd := range definitions.CRDs() {
		bed.ApplyObject(t, "", crd)
	}
	bed.Apply(t, "", definition)
	defining := bed.Run(t, definitions)
	defining.MayBeRefused = true
	testbed.Eventually(t, func() error {
		_, served := bed.Discover(t).Resource(notes.GroupResource())
		return testbed.Equal("Notes are served", served, true)
	})
	defining.Stop()
	f.program = SliceProgram(t, bed, "fleet", "*").With("--serve=127.0.0.1:0", "--shards", strconv.Itoa(shards)).With(args...)
	return f
}

// Replica is one process of a fleet.
type Replica struct {
	*testbed.Running
	address string
}

// Add starts so many replicas, and returns the last when each has joined.
func (f *Fleet) Add(t testing.TB, n int) (last *Replica) {
	t.Helper()
	for range n {
		f.Replicas = append(f.Replicas, &Replica{Running: f.program.Start(t, f.Bed)})
	}
	for _, last = range f.Replicas[len(f.Replicas)-n:] {
		last.AwaitLog(t, "msg=joined")
		last.address = last.logged(t, `msg=serving address=(\S+)`)
	}
	return last
}

// Remove ends a replica with its Stop or its Kill.
func (f *Fleet) Remove(r *Replica, end func()) {
	end()
	f.Replicas = slices.DeleteFunc(f.Replicas, func(other *Replica) bool { return other == r })
}

// Identity is the one under which the replica last joined.
func (r *Replica) Identity(t testing.TB) string { return r.logged(t, `msg=joined identity=(\S+)`) }

func (r *Replica) logged(t testing.TB, pattern string) string {
	t.Helper()
	matches := regexp.MustCompile(pattern).FindAllStringSubmatch(r.Log(t), -1)
	if matches == nil {
		t.Fatalf("the log has no %q", pattern)
	}
	return matches[len(matches)-1][1]
}

// Get returns the body of one of the replica's routes.
func (r *Replica) Get(t testing.TB, path string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+r.address+path, nil)
	testbed.Must(t, err)
	response, err := http.DefaultClient.Do(request)
	testbed.Must(t, err)
	body, err := io.ReadAll(response.Body)
	testbed.Must(t, errors.Join(err, response.Body.Close()))
	return string(body)
}

// Sum adds up the samples of a page of metrics whose lines begin with the prefix.
func Sum(t testing.TB, page, prefix string) (sum float64) {
	t.Helper()
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, prefix) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			testbed.Must(t, err)
			sum += value
		}
	}
	return sum
}

// Sums returns that sum for each replica.
func (f *Fleet) Sums(t testing.TB, prefix string) (sums []float64) {
	t.Helper()
	for _, r := range f.Replicas {
		sums = append(sums, Sum(t, r.Get(t, "/metrics"), prefix))
	}
	return sums
}

// AwaitSpread waits until the replicas, and only they, share each divided controller and the singletons
// evenly, and are at work on all that they hold.
func (f *Fleet) AwaitSpread(t testing.TB) (report status.Report) {
	t.Helper()
	var identities []string
	catalog := manager.Catalog(new(config.Config))
	testbed.Eventually(t, func() (err error) {
		identities = identities[:0]
		for _, r := range f.Replicas {
			identities = append(identities, r.Identity(t))
		}
		if report, err = status.Read(t.Context(), f.REST, loop.Slice{}); err != nil {
			return err
		}
		var singletons []string
		for _, c := range report.Controllers {
			declared, unknown := manager.Find(catalog, c.Name)
			switch {
			case c.State == status.Dormant:
			case unknown != nil || c.Holders == nil || len(c.Waiting) > 0:
				return fmt.Errorf("not every replica is ready: %+v", c)
			case declared.Partition == loop.Singleton:
				singletons = append(singletons, c.Holders...)
			default:
				err = cmp.Or(err, testbed.Equal("ranges of "+c.Name, len(c.Holders), f.shards), even(c.Name, c.Holders, identities))
			}
		}
		return cmp.Or(err, testbed.Equal("processes", len(report.Processes), len(identities)), even("the singletons", singletons, identities), f.atWork(t, report))
	})
	return report
}

func (f *Fleet) atWork(t testing.TB, report status.Report) error {
	for _, r := range f.Replicas {
		identity, health := r.Identity(t), r.Get(t, "/readyz?verbose")
		for _, c := range report.Controllers {
			if slices.Contains(c.Holders, identity) && !strings.Contains(health, "[+]"+c.Name+" active") {
				return fmt.Errorf("%s is not active in %s", c.Name, identity)
			}
		}
	}
	return nil
}

func even(what string, holders, identities []string) error {
	counts := make([]int, len(identities))
	for _, holder := range holders {
		i := slices.Index(identities, holder)
		if i < 0 {
			return fmt.Errorf("part of %s is held by %q", what, holder)
		}
		counts[i]++
	}
	if slices.Max(counts)-slices.Min(counts) > 1 {
		return fmt.Errorf("the replicas hold %v of %s", counts, what)
	}
	return nil
}
