// Package why finds what an object is waiting for. It only reads the API, so it does not matter whose controllers run.
package why

import (
	"context"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/cli/kindname"
	"github.com/flyball-io/flyball/internal/cli/why/diagnosis"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// Question names an object as kubectl takes it.
type Question struct {
	Kind, Namespace, Name string
	// Expected holds the controllers that somebody should run, with their incumbents.
	Expected loop.Slice
}

// Explain returns a tree that ends in the causes, with text that is safe to print. What cannot be read is a finding
// whose state is unknown. The error is a kind or an object that is known not to exist.
func Explain(ctx context.Context, config *rest.Config, q Question) (diagnosis.Finding, error) {
	asked := q.Kind + "/" + q.Name
	g := &gatherer{expected: q.Expected, now: time.Now(), clusters: map[string]connection{}}
	home, err := connect(ctx, config, &g.requests)
	if err != nil {
		return tidy(diagnosis.Unread(asked, err)), nil
	}
	g.clusters[""] = connection{reader: home}
	api, err := kindname.Resolve(home.served, q.Kind)
	if err != nil {
		if silent := undiscoveredAPIs(home.served, q.Kind); len(silent) > 0 {
			return tidy(diagnosis.Undiscovered(asked, silent, err)), nil
		}
		return diagnosis.Finding{}, err
	}
	ref := diagnosis.Ref{Group: api.Group, Kind: api.Kind, Name: q.Name}
	if api.Namespaced {
		ref.Namespace = q.Namespace
	}
	obj, err := home.get(ctx, ref)
	switch {
	case apierrors.IsNotFound(err) && api.Namespaced:
		return diagnosis.Finding{}, fmt.Errorf("there is no %s %q in the namespace %q", safe(api.Kind), q.Name, q.Namespace)
	case apierrors.IsNotFound(err):
		return diagnosis.Finding{}, fmt.Errorf("there is no %s %q", safe(api.Kind), q.Name)
	case err != nil:
		return tidy(diagnosis.Unread("", err).Of(ref)), nil
	}
	return tidy(newWalk(g).follow(ctx, diagnosis.Lead{Ref: ref, Object: obj})), nil
}

// undiscoveredAPIs returns the group versions whose discovery failed and that might have the kind.
func undiscoveredAPIs(served *discovery.Snapshot, kind string) (silent []schema.GroupVersion) {
	_, qualifier, _ := strings.Cut(strings.ToLower(kind), ".")
	for gv := range served.Failed {
		if qualifier == "" || qualifier == gv.Group || qualifier == gv.Version+"."+gv.Group {
			silent = append(silent, gv)
		}
	}
	return silent
}
