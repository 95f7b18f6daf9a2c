package compiler

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/composition/graph"
	"github.com/flyball-io/flyball/internal/composition/openapi"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/engine/wire"
)

// state is what can be seen of a kind without a request. The zero value is a kind that is not served.
type state struct {
	resource kind.Resource
	// crd and generation are zero for a kind that no CRD defines.
	crd        types.UID
	generation int64
}

// resolver answers for one compilation.
type resolver struct {
	ctx     context.Context
	env     *loop.Env
	schemas *schemas
	served  *discovery.Snapshot
	crds    cache.View[kind.Object]
	asked   map[schema.GroupVersionKind]state
}

func (r *resolver) stateOf(gvk schema.GroupVersionKind) state {
	api, ok := r.served.Kind(gvk.GroupKind())
	if !ok || !r.served.Serves(api.At(gvk.Version)) {
		return state{}
	}
	s := state{resource: api.At(gvk.Version)}
	if crd, ok := r.crds.Get("", api.String()); ok {
		s.crd = crd.GetUID()
		s.generation = crd.GetGeneration()
	}
	return s
}

func (r *resolver) outdates(against map[schema.GroupVersionKind]state) bool {
	for gvk, was := range against {
		if r.stateOf(gvk) != was {
			return true
		}
	}
	return false
}

// Resolve takes a custom resource's schema from its CRD, because the server's OpenAPI trails a change to that.
func (r *resolver) Resolve(gvk schema.GroupVersionKind) (graph.Kind, error) {
	s := r.stateOf(gvk)
	r.asked[gvk] = s
	if s == (state{}) {
		return graph.Kind{}, graph.ErrNotServed
	}
	if s.crd != "" {
		return remember(r.schemas, gvk.String(), s, func() (graph.Kind, error) {
			crd, err := client.For(r.env.Client, kind.CustomResourceDefinition).Get(r.ctx, "", s.resource.String())
			if err != nil {
				return graph.Kind{}, err
			}
			return graph.KindOf(crd, gvk.Version)
		})
	}
	document, err := remember(r.schemas, gvk.GroupVersion().String(), state{}, func() (*openapi.Document, error) {
		return OpenAPI(r.ctx, r.env.Client.Conn, gvk.GroupVersion())
	})
	if err != nil {
		return graph.Kind{}, err
	}
	// An aggregated API need not describe its kinds. Nothing is checked then.
	described, _ := document.Kind(gvk)
	return graph.Kind{Resource: s.resource, Schema: described}, nil
}

// OpenAPI reads the server's description of a group version.
func OpenAPI(ctx context.Context, conn *wire.Conn, gv schema.GroupVersion) (*openapi.Document, error) {
	path := "/openapi/v3/apis/" + gv.String()
	if gv.Group == "" {
		path = "/openapi/v3/api/" + gv.Version
	}
	data, err := conn.Request(http.MethodGet, kind.Unstructured(kind.Resource{}).Source(), "", "").
		RequestURI(path).SetHeader("Accept", runtime.ContentTypeJSON).Timeout(time.Minute).DoRaw(ctx)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return openapi.Parse(data)
}

// schemas holds what has been fetched. Built-in kinds change only with the server, which announces nothing.
type schemas struct {
	entries  reconcile.Memory[string, entry]
	fetching singleflight.Group
}

const schemaLifetime = 5 * time.Minute

type entry struct {
	value   any
	state   state
	fetched time.Time
}

func remember[T any](s *schemas, key string, at state, fetch func() (T, error)) (T, error) {
	value, err, _ := s.fetching.Do(fmt.Sprint(key, at), func() (any, error) {
		if e, ok := s.entries.Lookup(key); ok && e.state == at && time.Since(e.fetched) < schemaLifetime {
			return e.value, nil
		}
		value, err := fetch()
		if err == nil {
			s.entries.Set(key, entry{value, at, time.Now()})
		}
		return value, err
	})
	return value.(T), err
}
