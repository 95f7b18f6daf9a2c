package why

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/internal/cli/why/diagnosis"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/wire"
	"github.com/flyball-io/flyball/internal/manager"
)

// The limits of one question.
const (
	mostRequests = 2000
	mostListed   = 2000
	pageSize     = 500
	// requestTimeout keeps one silent API or member from using up the time for all the rest.
	requestTimeout = 10 * time.Second
)

var (
	errTooManyRequests = fmt.Errorf("not read: one question makes at most %d requests", mostRequests)
	errTooManyObjects  = fmt.Errorf("there are more than the %d that are looked at", mostListed)
)

type object = diagnosis.Object

// reader reads one cluster.
type reader struct {
	config   *rest.Config
	conn     *wire.Conn
	served   *discovery.Snapshot
	requests *atomic.Int64
	// leases is nil until readLeases is called.
	leases *leases
	// schemas describes kinds for graphs.
	schemas map[schema.GroupVersion]described
}

func connect(ctx context.Context, config *rest.Config, requests *atomic.Int64) (*reader, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	conn, served, err := manager.Discover(ctx, config)
	return &reader{config: config, conn: conn, served: served, requests: requests, schemas: map[schema.GroupVersion]described{}}, err
}

// resource finds a kind. The error for a kind that is known not to be served is NotFound, as for its objects.
func (r *reader) resource(gk schema.GroupKind) (kind.Resource, error) {
	if api, ok := r.served.Kind(gk); ok {
		return api.Resource, nil
	}
	for gv, cause := range r.served.Failed {
		if gv.Group == gk.Group {
			return kind.Resource{}, fmt.Errorf("%s does not answer: %s", gv, cause)
		}
	}
	return kind.Resource{}, apierrors.NewNotFound(schema.GroupResource{Group: gk.Group, Resource: strings.ToLower(gk.Kind)}, "")
}

func (r *reader) spend() error {
	if r.requests.Add(1) > mostRequests {
		return errTooManyRequests
	}
	return nil
}

// get reads an object, but of a Secret only the metadata.
func (r *reader) get(ctx context.Context, ref diagnosis.Ref) (object, error) {
	resource, err := r.resource(ref.GroupKind())
	if err != nil {
		return nil, err
	}
	source := kind.Source{Resource: resource, Form: kind.Untyped}
	if resource == kind.Secret.Source().Resource {
		source.Form = kind.MetadataOnly
	}
	return r.fetch(ctx, source, ref.Namespace, ref.Name)
}

func (r *reader) fetch(ctx context.Context, source kind.Source, namespace, name string) (object, error) {
	if err := r.spend(); err != nil {
		return nil, err
	}
	obj := source.New()
	if err := r.conn.Request(http.MethodGet, source, namespace, name).Timeout(requestTimeout).MaxRetries(2).Do(ctx).Into(obj); err != nil {
		return nil, err
	}
	return untyped(source, obj)
}

func untyped(source kind.Source, obj kind.Object) (object, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	u := &unstructured.Unstructured{Object: fields}
	u.SetGroupVersionKind(source.GroupVersionKind())
	return u, err
}

// list returns at most mostListed objects. If there are more, it returns those with errTooManyObjects.
func (r *reader) list(ctx context.Context, source kind.Source) (objects []object, _ error) {
	if !source.Namespaced {
		source.Namespace = ""
	}
	for next := ""; len(objects) < mostListed; {
		if err := r.spend(); err != nil {
			return objects, err
		}
		request := r.conn.Collection(http.MethodGet, source, metav1.ListOptions{Limit: pageSize, Continue: next}).Timeout(requestTimeout)
		page, err := wire.ReadPage(ctx, request, source)
		if err != nil {
			return objects, err
		}
		for _, item := range page.Items {
			obj, err := untyped(source, item)
			if err != nil {
				return objects, err
			}
			objects = append(objects, obj)
		}
		if page.Continue == "" {
			return objects, nil
		}
		next = page.Continue
	}
	return objects, errTooManyObjects
}

// whole returns the source for a kind's whole objects, untyped.
func whole(k kind.Any, namespace, labels string) kind.Source {
	return kind.Source{Resource: k.Source().Resource, Form: kind.Untyped, Namespace: namespace, Labels: labels}
}

// search lists the sources side by side, and keeps the objects that match. A kind that has gone has none.
func (r *reader) search(ctx context.Context, sources []kind.Source, match func(object) bool) diagnosis.SearchResult {
	remains := diagnosis.SearchResult{Unlisted: map[string]error{}}
	matches := make([][]object, len(sources))
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(8)
	for i, source := range sources {
		group.Go(func() error {
			objects, err := r.list(ctx, source)
			for _, obj := range objects {
				if match(obj) {
					matches[i] = append(matches[i], obj)
				}
			}
			sampled := errors.Is(err, errTooManyObjects) && len(matches[i]) > 0
			if err != nil && !apierrors.IsNotFound(err) && !sampled {
				mu.Lock()
				defer mu.Unlock()
				remains.Unlisted[source.String()] = err
			}
			return nil
		})
	}
	_ = group.Wait() // Failures are findings.
	for _, objects := range matches {
		remains.Objects = append(remains.Objects, objects...)
	}
	return remains
}

func anything(object) bool { return true }
